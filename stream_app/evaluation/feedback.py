"""The feedback protocol: users mark the listed items that they really rated poorly, and ask again."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_app.contract.changes import UNDO, UNWANTED, Changes, Opinions
from stream_app.contract.messages import Query
from stream_app.errors import StreamAppError
from stream_app.evaluation.dataset import Dataset
from stream_app.evaluation.lists import Lists
from stream_app.evaluation.metrics import Figures, Means, hit_places
from stream_app.evaluation.progress import OnProgress, reporting
from stream_app.evaluation.split import Split, TestedUser

NEAREST = 10
STAGES = ("first", "hidden", "revised")


def feedback(
    data: Dataset, lists: Lists, seed: int, on_progress: OnProgress | None
) -> tuple[dict[str, Figures], list[str]]:
    if data.ratings.kinds is not None:
        raise StreamAppError("the feedback protocol marks what was rated poorly, so it needs ratings")
    split = Split(data, seed)
    lists.recommender.apply(split.learned.changes())
    # A row recomputed while one user's marks stand would carry them into the next user's list.
    lists.freeze_rows()
    marker = _Marker(lists, int(split.learned.times.max(initial=0)))
    trials = {algorithm: _Trial(lists, marker, algorithm) for algorithm in lists.algorithms}
    users = [user for user in split.users if user.poor]
    for user in reporting(users, len(users), on_progress):
        for trial in trials.values():
            trial.add(user)
    note = "Each algorithm is measured on the users who found in its list an item that they rated poorly."
    return {algorithm: trial.figures() for algorithm, trial in trials.items()}, [*split.notes, note]


class _Marker:
    """Makes marks and lifts them again, so that no user's marks reach another's list."""

    def __init__(self, lists: Lists, time: int) -> None:
        self._recommender, self._time = lists.recommender, time

    @contextmanager
    def marking(self, user_id: str, item_ids: list[str]) -> Iterator[None]:
        self._send(user_id, item_ids, UNWANTED)
        yield
        self._send(user_id, item_ids, UNDO)

    def _send(self, user_id: str, item_ids: list[str], kind: int) -> None:
        self._time += 1
        marks = Opinions()
        for item_id in item_ids:
            marks.append(user_id, item_id, self._time, kind, float("nan"), self._time)
        self._recommender.apply(Changes(marks))


class _Trial:
    """One algorithm's first lists, beside those with the poor items merely hidden and with them marked."""

    def __init__(self, lists: Lists, marker: _Marker, algorithm: str) -> None:
        self._lists, self._marker, self._algorithm = lists, marker, algorithm
        self._stages = {stage: Means() for stage in STAGES}
        self._user_count = self._mark_count = 0

    def add(self, user: TestedUser) -> None:
        first = self._list(user)
        marked = [item_id for item_id in first if item_id in user.poor]
        if not marked:
            return
        self._user_count += 1
        self._mark_count += len(marked)
        neighbours = {each for item_id in marked for each in self._nearest(item_id)}.difference(marked)
        # Without the marked items, whose ratings a mark gives away.
        to_predict = {item_id: value for item_id, value in user.held_out.items() if item_id not in marked}

        def measure(stage: str, listed: list[str]) -> None:
            means, errors = self._stages[stage], self._lists.errors(self._algorithm, user.user_id, to_predict)
            means.add("precision", len(hit_places(listed, user.relevant)) / self._lists.n)
            means.add("neighbours", len(hit_places(listed, neighbours)))
            means.add("mae", sum(errors), len(errors))

        measure("first", first)
        measure("hidden", self._list(user, *marked))
        with self._marker.marking(user.user_id, marked):
            measure("revised", self._list(user))

    def figures(self) -> Figures:
        stages = {stage: means.figures() for stage, means in self._stages.items()}
        return {"users": self._user_count, "marks": self._mark_count, **stages}

    def _list(self, user: TestedUser, *hidden: str) -> list[str]:
        return [
            item.item_id for item in self._lists.top(self._algorithm, user.user_id, user.last_liked, hidden)
        ]

    def _nearest(self, item_id: str) -> list[str]:
        """An item's neighbours, by the kind of similarity that the algorithm itself goes by."""
        algorithm = "urpa" if self._lists.predicts(self._algorithm) else "similar"
        listed = self._lists.rank(Query(algorithm=algorithm, n=NEAREST, seed_items=[item_id]))
        return [item.item_id for item in listed if item.source == algorithm]
