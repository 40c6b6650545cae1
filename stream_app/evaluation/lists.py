"""Asking the workers' own model for the lists that are measured."""

from collections.abc import Sequence

from stream_app.evaluation.dataset import Dataset
from stream_app.messages import MAX_DEPTH, Recommendation
from stream_app.query import Query
from stream_app.ranking.settings import RankingSettings
from stream_app.recommender import Recommender

# These predict ratings, each from similarity rows that bear its name.
PREDICTORS = ("urpa", "urpa-paper")


class Lists:
    """A model that knows the data set's catalogue, and learns whichever ratings it is given.

    One rating outdates hundreds of URPA's rows, so, as in a worker, they lag: until `refresh_predictors`.
    Everything else is exact at every list, unless the rows have been frozen.
    """

    def __init__(self, data: Dataset, settings: RankingSettings, algorithms: Sequence[str], n: int) -> None:
        self.algorithms, self.n = algorithms, n
        self.recommender = Recommender(settings.model_copy(update={"scale": data.scale}))
        self.recommender.apply(data.catalogue())
        self._is_frozen = False

    def refresh_predictors(self) -> None:
        for algorithm in self.algorithms:
            if algorithm in PREDICTORS:
                self.recommender.refresh_rows(algorithm)

    def freeze_rows(self) -> None:
        """Bring every row up to date, and keep it so whatever is learned later."""
        self.recommender.refresh_rows()
        self.refresh_predictors()
        self._is_frozen = True

    def rank(self, query: Query) -> list[Recommendation]:
        return self.recommender.rank(query, exact=not (self._is_frozen or query.algorithm in PREDICTORS))

    def top(
        self, algorithm: str, user_id: str, last_liked: str | None, exclude: Sequence[str] = ()
    ) -> list[Recommendation]:
        """A user's list. For `similar`, that is the list beside the last item that they liked, if any."""
        if algorithm != "similar":
            return self.rank(Query(user_id, algorithm, self.n, exclude=exclude))
        if last_liked is None:
            return []
        return self.rank(Query(user_id, algorithm, self.n, seed_items=[last_liked], exclude=exclude))

    def errors(self, algorithm: str, user_id: str, ratings: dict[str, float]) -> list[float]:
        """The absolute error of each of these ratings that the algorithm can predict."""
        item_ids = list(ratings) if algorithm in PREDICTORS else []
        pages = (item_ids[first : first + MAX_DEPTH] for first in range(0, len(item_ids), MAX_DEPTH))
        return [
            abs(item.predicted_rating - ratings[item.item_id])
            for page in pages
            for item in self.rank(Query(user_id, algorithm, len(page), candidates=page))
            if item.predicted_rating is not None
        ]
