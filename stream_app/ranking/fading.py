"""An item that a user is shown again and again, and ignores, fades for them:

    fading(i) = fade^max(0, shown(i) − tolerated)
    shown(i)  = Σ 2^(−age / half_life_days), over the impressions since the user last chose i

It is how many times as likely the item is to be chosen, and acts on a score as a boost's factor does.
"""

import numpy as np

from stream_app.contract.dating import DAY, SECOND
from stream_app.model.timelines import time_of
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.pairs import Pairs

# Ages move in steps of this length, so that a list holds still from page to page.
_STEP = 3600 * SECOND


@once_per_batch
def faded_items(batch: Batch) -> tuple[Pairs, np.ndarray]:
    """The items that have faded, and ln fading(i)."""
    if not (impressions := batch.profiles.impressions):
        return Pairs.none(len(batch)), np.zeros(0)
    settings, times, engaged = batch.settings.impressions, time_of(impressions.stamps), batch.profiles.engaged
    is_ignored = times > engaged.pairs.values_of(impressions.pairs, time_of(engaged.stamps))
    ages = np.maximum(0, batch.state.lifetimes.now // _STEP * _STEP - times) / DAY
    pairs, shown = impressions.pairs.summed(is_ignored * np.exp2(-ages / settings.half_life_days))
    places = (shown > settings.tolerated).nonzero()[0]
    return pairs.take(places), (shown[places] - settings.tolerated) * np.log(settings.fade)


def log_fading(batch: Batch, pairs: Pairs) -> np.ndarray | float:
    """ln fading(i) for distinct pairs."""
    faded, logs = faded_items(batch)
    return faded.values_at(pairs, logs) if faded else 0.0


def with_fading(batch: Batch, pairs: Pairs, scores: np.ndarray) -> np.ndarray:
    """For scores that are not logarithms. One below 0 stays as it is."""
    return np.minimum(scores, scores * np.exp(log_fading(batch, pairs)))
