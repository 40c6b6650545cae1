"""The holdout protocol, with the papers' own measures: precision, recall and the error of predictions."""

from stream_app.evaluation.dataset import Dataset
from stream_app.evaluation.lists import Lists
from stream_app.evaluation.metrics import Figures, Scorecard, group_of
from stream_app.evaluation.progress import OnProgress, reporting
from stream_app.evaluation.split import Split, TestedUser


def holdout(
    data: Dataset, lists: Lists, seed: int, on_progress: OnProgress | None
) -> tuple[dict[str, Figures], list[str]]:
    split = Split(data, seed)
    lists.recommender.apply(split.learned.changes())
    lists.refresh_predictors()
    cards = {algorithm: Scorecard(lists.n) for algorithm in lists.algorithms}
    for user in reporting(split.users, len(split.users), on_progress):
        for algorithm, card in cards.items():
            _measure(lists, algorithm, user, card)
    item_count = data.item_count()
    return {algorithm: card.figures(item_count) for algorithm, card in cards.items()}, split.notes


def _measure(lists: Lists, algorithm: str, user: TestedUser, card: Scorecard) -> None:
    group = group_of(user.rating_count)
    means = card.groups[group]
    if user.relevant:
        listed = lists.top(algorithm, user.user_id, user.last_liked)
        hits = card.add_list(group, [item.item_id for item in listed], user.relevant)
        means.add("precision", hits / lists.n)  # (7) in URPA's paper
        means.add("recall", hits / len(user.relevant))
        means.add("filled", sum(item.source != algorithm for item in listed), len(listed))
    if lists.predicts(algorithm):
        errors = lists.errors(algorithm, user.user_id, user.held_out)
        means.add("mae", sum(errors), len(errors))  # (6)
        means.add("predicted", len(errors), len(user.held_out))
