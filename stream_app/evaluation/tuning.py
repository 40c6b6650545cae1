"""Fitting the blend's fixed weights to a file's earlier events, and checking the fit on its later ones."""

from collections.abc import Iterable
from itertools import islice
from math import sqrt
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_app.contract.messages import Query, Repeats
from stream_app.evaluation.dataset import LEARNED_SHARE, Dataset
from stream_app.evaluation.lists import Lists
from stream_app.evaluation.progress import OnProgress, reporting
from stream_app.evaluation.replay import Question, play
from stream_app.evaluation.softmax import fit_weights
from stream_app.evaluation.timeline import Timeline
from stream_app.files.replacing import replacing, require_writable
from stream_app.ranking.algorithms import blend
from stream_app.ranking.batch import Batch
from stream_app.ranking.overrides import with_overrides
from stream_app.ranking.ranker import Ranker
from stream_app.ranking.recent import is_active
from stream_app.ranking.scoring import signal_values
from stream_app.ranking.settings import ACTIVITIES, RankingSettings

FIT_FROM = 0.5
MAX_FIT_QUESTIONS = 10_000
FIT_LIST_LENGTH = 200
CHECKED_LIST_LENGTH = 10
# A lead of fewer standard errors than this may well be luck.
CLEAR_LEAD = 2

# Each signal's weight, for a user who is rating now and for one who is not.
Weights = dict[str, dict[str, float]]


class Tuning(Struct):
    recommended: bool
    present: Weights
    fitted: Weights
    present_hit_rate: float
    fitted_hit_rate: float
    verdict: str
    notes: list[str]

    @property
    def weights(self) -> Weights:
        """The ones to use."""
        return self.fitted if self.recommended else self.present

    def toml(self) -> str:
        lines = [f"# {self.verdict}"]
        for activity, weights in self.weights.items():
            lines += [
                "",
                f"[blend.{activity}]",
                *(f"{signal} = {weight}" for signal, weight in weights.items()),
            ]
        return "\n".join(lines) + "\n"


def tune(
    data: Dataset,
    *,
    settings: RankingSettings | None = None,
    seed: int = 0,
    repeats: Repeats = "never",
    on_progress: OnProgress | None = None,
    save_weights: Path | None = None,
) -> Tuning:
    """Replay once: fit on the stretch before the last 20%, then race both sets of weights on those.

    With `save_weights` the blend also learns all the way through, and what it has learned goes to that file.
    """
    if save_weights:
        require_writable(save_weights)
    timeline = Timeline(data, seed, repeats)
    checked_rows = timeline.questions()
    fit_rows = timeline.questions(FIT_FROM, LEARNED_SHARE)
    fit_rows = np.sort(np.random.default_rng(seed).permutation(fit_rows)[:MAX_FIT_QUESTIONS])
    rows = np.concatenate([fit_rows, checked_rows])
    settings = with_overrides(settings or RankingSettings(), {"learning": {"enabled": bool(save_weights)}})
    lists = Lists(data, settings, ["blend"], CHECKED_LIST_LENGTH, repeats, is_timed=True)
    questions = reporting(play(timeline, rows, lists), len(rows), on_progress)

    present = lists.recommender.ranker.context.weights
    ranker = _fixed_ranker(lists, present)
    fitted = _fit(lists, ranker, islice(questions, len(fit_rows)))
    present_hits, fitted_hits = _race(lists, questions, [ranker, _fixed_ranker(lists, fitted)]).T

    won, lost = int((fitted_hits > present_hits).sum()), int((fitted_hits < present_hits).sum())
    recommended = won - lost > CLEAR_LEAD * sqrt(won + lost)
    present_rate, fitted_rate = float(present_hits.mean()), float(fitted_hits.mean())
    advice = "Use the fit" if recommended else "Keep the present weights, as the fit has no clear lead"
    verdict = (
        f"{advice}: with fixed weights, its hit rate on the last {1 - LEARNED_SHARE:.0%} "
        f"of the {data.ratings.noun} is {fitted_rate:.4f}, against {present_rate:.4f}."
    )
    choices = "liked ratings" if data.ratings.kinds is None else "interactions"
    note = f"Fitted on {len(fit_rows):,} {choices}, and checked on {len(checked_rows):,} later ones."
    notes = [*data.notes, note, verdict, *([_save(lists, save_weights)] if save_weights else [])]
    return Tuning(recommended, present, fitted, present_rate, fitted_rate, verdict, notes)


def _fixed_ranker(lists: Lists, weights: Weights) -> Ranker:
    settings = with_overrides(lists.recommender.settings, {"blend": weights, "learning": {"enabled": False}})
    ranker = Ranker(lists.recommender.model, settings, clock=lambda: lists.now)
    ranker.context.refreshes_rows = True
    return ranker


def _fit(lists: Lists, ranker: Ranker, questions: Iterable[Question]) -> Weights:
    """Only questions whose answer is in a long list count: no weights would bring the others to the top."""
    terms: dict[str, list[np.ndarray]] = {activity: [] for activity in ACTIVITIES}
    chosen: dict[str, list[int]] = {activity: [] for activity in ACTIVITIES}
    start = ranker.context.weights
    for question in questions:
        ranker.context.model.advance(lists.now)
        batch = Batch(ranker.context, [Query(user_id=question.user_id, repeats=lists.repeats)])
        pairs = blend.rank(batch, np.array([FIT_LIST_LENGTH])).pairs
        if question.item_id in (item_ids := batch.item_ids(pairs)):
            activity = "active" if is_active(batch)[0] else "away"
            values = dict(zip(ranker.context.weighted, signal_values(batch, pairs), strict=True))
            terms[activity].append(np.column_stack([values[name] for name in start[activity]]))
            chosen[activity].append(item_ids.index(question.item_id))
    fitted = {}
    for activity in ACTIVITIES:
        weights = fit_weights(terms[activity], chosen[activity], np.array(list(start[activity].values())))
        fitted[activity] = dict(zip(start[activity], weights.round(2).tolist(), strict=True))
    return fitted


def _race(lists: Lists, questions: Iterable[Question], rankers: list[Ranker]) -> np.ndarray:
    """For each question, whether each ranker hits."""
    hits = []
    for question in questions:
        query = Query(user_id=question.user_id, n=lists.n, repeats=lists.repeats)
        hits.append([any(item.item_id == question.item_id for item in each.rank(query)) for each in rankers])
    return np.array(hits)


def _save(lists: Lists, path: Path) -> str:
    """Without the hit rates, which are not those of the system that will start from them."""
    weights = lists.recommender.weights
    if not weights.parameters:
        return f"There was too little to learn from, so {path} was not written."
    with replacing(path) as unfinished:
        unfinished.write_bytes(msgspec.json.encode(replace(weights, live_hit_rate=None)))
    standing = "They beat the fixed ones" if weights.in_use else "They have no lead over the fixed ones yet"
    return f"Saved weights from {weights.examples:,} examples in {path}, for learning.start_from. {standing}."
