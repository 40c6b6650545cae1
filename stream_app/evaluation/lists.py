"""Asking the workers' own model for the lists that are measured."""

from collections.abc import Sequence

from stream_app.contract.dating import SECOND
from stream_app.contract.kinds import PURCHASE
from stream_app.contract.messages import MAX_DEPTH, Query, Recommendation, Repeats
from stream_app.errors import StreamAppError
from stream_app.evaluation.dataset import Dataset, Log
from stream_app.ranking.settings import RankingSettings
from stream_app.recommender import Recommender


class Lists:
    """A model that knows the data set's catalogue, and learns whichever events it is given.

    One rating outdates hundreds of URPA's rows, so, as in a worker, they lag: until `refresh_predictors`.
    Everything else is exact at every list, unless the rows have been frozen.
    """

    def __init__(
        self,
        data: Dataset,
        settings: RankingSettings,
        algorithms: Sequence[str] | None,
        n: int,
        repeats: Repeats = "never",
        is_timed: bool = False,
    ) -> None:
        if repeats != "never" and (data.ratings.kinds is None or not is_timed):
            raise StreamAppError("--repeats is for a replay of a log; a rated item is never listed again")
        # What the model takes for the time. Nothing is forgotten, as after an import.
        self.now = int(data.ratings.times.max(initial=0))
        # Only a replay has an order to learn from.
        learns = settings.learning.enabled and is_timed and "blend" in (algorithms or ["blend"])
        own = {
            "learning": settings.learning.model_copy(update={"enabled": learns}),
            "scale": data.scale,
            "visitor_days": 0,
            "expired_days": 0,
            "experiment": RankingSettings().experiment,
        }
        self.recommender = Recommender(settings.model_copy(update=own), clock=lambda: self.now / SECOND)
        self.offered, self.n, self.repeats = self.recommender.ranker.algorithms, n, repeats
        self.algorithms = list(dict.fromkeys(algorithms or self._suited_to(data.ratings)))
        for algorithm in self.algorithms:
            if algorithm not in self.offered:
                raise StreamAppError(
                    f"the algorithm {algorithm!r:.50} is not one of {', '.join(self.offered)}"
                )
        self.recommender.apply(data.catalogue(is_timed))
        self._is_frozen = False

    def _suited_to(self, log: Log) -> list[str]:
        """Not those that would give another one's list: URPA needs ratings, and baskets purchases."""
        unsuited = {"bought-together"} if log.kinds is None or PURCHASE not in log.kinds else set()
        if log.kinds is not None:
            unsuited |= set(filter(self.predicts, self.offered))
        return [name for name in self.offered if name not in unsuited]

    def predicts(self, algorithm: str) -> bool:
        return self.offered[algorithm].predicts_with is not None

    def refresh_predictors(self) -> None:
        for algorithm in self.algorithms:
            if measure := self.offered[algorithm].predicts_with:
                self.recommender.refresh_rows(measure)

    def freeze_rows(self) -> None:
        """Bring every row up to date, and keep it so whatever is learned later."""
        self.recommender.refresh_rows()
        self.refresh_predictors()
        self._is_frozen = True

    def rank(self, query: Query) -> list[Recommendation]:
        return self.recommender.rank(query, exact=not (self._is_frozen or self.predicts(query.algorithm)))

    def top(
        self, algorithm: str, user_id: str, last_liked: str | None, exclude: Sequence[str] = ()
    ) -> list[Recommendation]:
        """A user's list. If it needs a seed, that is the last item that they liked, if any."""
        query = Query(
            user_id=user_id, algorithm=algorithm, n=self.n, exclude=list(exclude), repeats=self.repeats
        )
        if self.offered[algorithm].from_seeds:
            if last_liked is None:
                return []
            query.seed_items = [last_liked]
        return self.rank(query)

    def errors(self, algorithm: str, user_id: str, ratings: dict[str, float]) -> list[float]:
        """The absolute error of each of these ratings that the algorithm can predict."""
        item_ids = list(ratings) if self.predicts(algorithm) else []
        pages = (item_ids[first : first + MAX_DEPTH] for first in range(0, len(item_ids), MAX_DEPTH))
        return [
            abs(item.predicted_rating - ratings[item.item_id])
            for page in pages
            for item in self.rank(
                Query(user_id=user_id, algorithm=algorithm, n=len(page), candidates=[*page])
            )
            if item.predicted_rating is not None
        ]
