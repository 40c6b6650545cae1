"""An example: the shortlist that a user would have had, and where in it their next choice was."""

from typing import NamedTuple

import numpy as np

from stream_app.contract.messages import Query
from stream_app.contract.weights import Mode
from stream_app.learning.sampling import Choice
from stream_app.model.state import State
from stream_app.model.timelines import IS_ENGAGED, OPINIONS, time_of
from stream_app.model.trends import BY_THREE, SHORT
from stream_app.ranking import learned, scoring
from stream_app.ranking.algorithms import blend, trending
from stream_app.ranking.batch import Batch
from stream_app.ranking.context import Context
from stream_app.ranking.ordering import best, rounded
from stream_app.ranking.pairs import joined
from stream_app.ranking.profiles import TOO_SOON

_TOP = np.array([10])


class Example(NamedTuple):
    """`values` has a row for each item of the shortlist: its signals, and then those of the request."""

    values: np.ndarray
    chosen: int


class Trial(NamedTuple):
    """Whether each top 10 held the choice. There is no example if even the shortlist did not."""

    learned: bool = False
    fixed: bool = False
    trending: bool = False
    example: Example | None = None


def is_fair(state: State, choice: Choice, mode: Mode) -> bool:
    """Whether a list could have held the item, and the model knows nothing that came much later."""
    if choice.time < state.trends.times[BY_THREE] - state.trends.half_lives[SHORT]:
        return False
    user, item = state.users.slots.get(choice.user_id), state.items.slots.get(choice.item_id, -1)
    if user is None or not len(history := state.histories.of(user)):
        return True
    if choice.time < time_of(history["stamp"][-1]):
        return False
    stamps = history["stamp"][history["other"] == item].tolist()
    may_return_from = choice.time - TOO_SOON if mode == "allow" else -1
    return not any(
        each & OPINIONS or (each & IS_ENGAGED and time_of(each) > may_return_from) for each in stamps
    )


def try_lists(context: Context, choice: Choice, mode: Mode) -> Trial:
    """The lists are those of a plain request, before any group's variants are left out."""
    if (item := context.state.items.slots.get(choice.item_id)) is None:
        return Trial()
    batch, depth = Batch(context, [Query(choice.user_id, repeats=mode)]), blend.DEPTHS[0]
    is_trending = mode == "never" and item in trending.rank(batch, _TOP).pairs.items
    # The fixed weights' shortlist is the head of the learned ones'.
    narrow = blend.shortlist(batch, depth, for_net=False)
    pairs = joined([narrow, *blend.proposals(batch, depth, learned_only=True)])[0].distinct()
    pairs = pairs.take(places := batch.eligible.places_in(pairs))
    if item not in pairs.items:
        return Trial(trending=is_trending)

    def hits(scores: np.ndarray) -> bool:
        return item in best(context.state, pairs, rounded(scores + setbacks), _TOP)[0].items

    setbacks, (values, of_request) = blend.setbacks(batch, pairs), learned.inputs(batch, pairs)
    fixed = (
        scoring.weights_of(batch)[:, 0]
        @ values[[context.inputs.of_pairs.index(name) for name in context.weighted]]
    )
    return Trial(
        learned=context.net is not None and hits(context.net.scores(pairs, values, of_request).astype(float)),
        fixed=hits(np.where(places < len(narrow), fixed, -np.inf)),
        trending=is_trending,
        example=Example(np.vstack([values, pairs.spread(of_request)]).T, int((pairs.items == item).argmax())),
    )
