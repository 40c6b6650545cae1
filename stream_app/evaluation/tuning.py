"""Fitting the blend's weights to a file's earlier events, and checking the fit on its later ones."""

from collections.abc import Iterable
from itertools import islice
from math import sqrt

import numpy as np
from msgspec import Struct

from stream_app.contract.messages import Query, Repeats
from stream_app.evaluation.dataset import LEARNED_SHARE, Dataset
from stream_app.evaluation.lists import Lists
from stream_app.evaluation.progress import OnProgress, reporting
from stream_app.evaluation.replay import Question, play
from stream_app.evaluation.softmax import fit_weights
from stream_app.evaluation.timeline import Timeline
from stream_app.ranking.ranker import Ranker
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


def with_weights(settings: RankingSettings, weights: Weights) -> RankingSettings:
    blend = settings.blend.model_validate(settings.blend.model_dump() | weights)
    return settings.model_copy(update={"blend": blend})


def tune(
    data: Dataset,
    *,
    settings: RankingSettings | None = None,
    seed: int = 0,
    repeats: Repeats = "never",
    on_progress: OnProgress | None = None,
) -> Tuning:
    """Replay once: fit on the stretch before the last 20%, then race both sets of weights on those."""
    timeline = Timeline(data, seed, repeats)
    checked_rows = timeline.questions()
    fit_rows = timeline.questions(FIT_FROM, LEARNED_SHARE)
    fit_rows = np.sort(np.random.default_rng(seed).permutation(fit_rows)[:MAX_FIT_QUESTIONS])
    rows = np.concatenate([fit_rows, checked_rows])
    lists = Lists(data, settings or RankingSettings(), ["blend"], CHECKED_LIST_LENGTH, repeats, is_timed=True)
    questions = reporting(play(timeline, rows, lists), len(rows), on_progress)

    present = lists.recommender.ranker.context.weights
    fitted = _fit(lists, islice(questions, len(fit_rows)), present)
    present_hits, fitted_hits = _race(lists, questions, fitted).T

    won, lost = int((fitted_hits > present_hits).sum()), int((fitted_hits < present_hits).sum())
    recommended = won - lost > CLEAR_LEAD * sqrt(won + lost)
    present_rate, fitted_rate = float(present_hits.mean()), float(fitted_hits.mean())
    advice = "Use the fit" if recommended else "Keep the present weights, as the fit has no clear lead"
    verdict = (
        f"{advice}: its hit rate on the last {1 - LEARNED_SHARE:.0%} of the {data.ratings.noun} "
        f"is {fitted_rate:.4f}, against {present_rate:.4f}."
    )
    choices = "liked ratings" if data.ratings.kinds is None else "interactions"
    note = f"Fitted on {len(fit_rows):,} {choices}, and checked on {len(checked_rows):,} later ones."
    return Tuning(
        recommended, present, fitted, present_rate, fitted_rate, verdict, [*data.notes, note, verdict]
    )


def _fit(lists: Lists, questions: Iterable[Question], start: Weights) -> Weights:
    """Only questions whose answer is in a long list count: no weights would bring the others to the top."""
    terms: dict[str, list[np.ndarray]] = {activity: [] for activity in ACTIVITIES}
    chosen: dict[str, list[int]] = {activity: [] for activity in ACTIVITIES}
    for question in questions:
        item_ids, values, activity = lists.recommender.signals(
            Query(user_id=question.user_id, n=FIT_LIST_LENGTH, repeats=lists.repeats)
        )
        if question.item_id in item_ids:
            terms[activity].append(np.column_stack([values[name] for name in start[activity]]))
            chosen[activity].append(item_ids.index(question.item_id))
    fitted = {}
    for activity in ACTIVITIES:
        weights = fit_weights(terms[activity], chosen[activity], np.array(list(start[activity].values())))
        fitted[activity] = dict(zip(start[activity], weights.round(2).tolist(), strict=True))
    return fitted


def _race(lists: Lists, questions: Iterable[Question], fitted: Weights) -> np.ndarray:
    """For each question, whether the present weights hit, and whether the fitted ones do."""
    rival = Ranker(
        lists.recommender.model, with_weights(lists.recommender.settings, fitted), clock=lambda: lists.now
    )
    hits = []
    for question in questions:
        query = Query(user_id=question.user_id, n=lists.n, repeats=lists.repeats)
        # In this order, since the first brings up to date the rows that both read.
        both = lists.rank(query), rival.rank(query)
        hits.append([any(item.item_id == question.item_id for item in listed) for listed in both])
    return np.array(hits)
