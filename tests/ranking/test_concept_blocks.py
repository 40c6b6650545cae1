"""PopCs's neighbours, against the cosine with every item, in a catalogue of many blocks."""

from random import Random

import numpy as np

from stream_app import Recommender
from stream_app.contract.messages import ItemEvent, Query, RatingEvent
from stream_app.ranking.algorithms import popcs
from stream_app.ranking.batch import Batch
from stream_app.ranking.ordering import best_of_all, rounded
from stream_app.ranking.ranker import Ranker
from tests.reference import changes_of


def test_the_neighbours_are_those_of_a_full_search_while_categories_change():
    random, recommender = Random(0), Recommender()
    context = Ranker(recommender.model, recommender.settings).context

    def described(item, time):
        tree = [f"{random.randrange(6)} > {random.randrange(4)} > {random.randrange(3)}" for _ in range(2)]
        paths = [*tree, f"Brand > {random.randrange(200 + time)}", f"Tag {random.randrange(4)}"]
        return ItemEvent(item, categories=random.sample(paths, random.randrange(4)), timestamp=time)

    def learn(events):
        recommender.apply(changes_of(events, recommender.settings.scale))

    learn([described(item, 1) for item in range(3000)])
    learn([RatingEvent(user, random.randrange(3000), 5, 1) for user in range(20) for _ in range(user**2)])
    # Few changes go to spare blocks, and many, or a longer catalogue, have all arranged anew.
    for time, (changes, items) in enumerate([(0, 1), (3, 3000), (20, 30), (300, 3000), (900, 9000)], 2):
        learn([described(random.randrange(items), time) for _ in range(changes)])
        batch = Batch(context, [Query(user_id=str(user)) for user in range(20)])
        sizes = np.array([random.choice([1, 10, 100, 5000]) for _ in range(len(batch))])
        neighbours, cosines = popcs._neighbours(batch, sizes)
        for request, size in enumerate(sizes):
            every = rounded(popcs._users(batch).dot_with_all(batch, request))
            every[~batch.eligible.mask(request)] = -np.inf
            own = neighbours.requests == request
            assert sorted(neighbours.items[own]) == sorted(best_of_all(batch.state, every, size))
            assert cosines[own].tolist() == every[neighbours.items[own]].tolist()
