"""The built-in algorithms. Validation, `--help`, the schemas, the console and `evaluate` all read this.

Each is a file in `ranking/algorithms/`, which is imported at its first use, so that a client loads no numba.
"""

from importlib import import_module
from typing import Any

from stream_app.plugins import Algorithm, Function, algorithm


def _built_in(name: str, file: str, title: str, about: str, **options: Any) -> Algorithm:
    def imported(function: str) -> Function:
        module = f"stream_app.ranking.algorithms.{file}"
        return lambda *arguments: getattr(import_module(module), function)(*arguments)

    return algorithm(name, title=title, about=about, explain=imported("explain"), **options)(imported("rank"))


_SERVED = [
    _built_in("blend", "blend", "Blend", "Recent taste, concepts and trends", log_odds=True),
    _built_in("popcs", "popcs", "PopCs", "Popularity and concept similarity"),
    _built_in("urpa", "urpa", "URPA", "Predicted from similar items", predicts_with="urpa"),
    _built_in("popular", "popular", "Popular", "The highest sum of ratings"),
    _built_in("trending", "trending", "Trending", "Liked most in the last day"),
    _built_in("similar", "blend", "Similar", "Close to the seed items", from_seeds=True, log_odds=True),
    _built_in("bought-together", "baskets", "Bought together", "In the seed items' baskets", from_seeds=True),
]
ALGORITHMS = {each.name: each for each in _SERVED}
# No worker computes its rows, so only `Recommender` offers it.
URPA_AS_PRINTED = _built_in("urpa-paper", "urpa_paper", "URPA as printed", "", predicts_with="urpa-paper")
