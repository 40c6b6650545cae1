"""The settings of the algorithms. This module loads no numba."""

from stream_app.model.settings import ModelSettings


class RankingSettings(ModelSettings):
    require_catalogue: bool = False
    """Recommend only items that have been described."""
