"""A streaming recommender: ratings in through Kafka, fresh top-N lists out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_app.client import BlockingClient, Client
    from stream_app.errors import InvalidMessage, RequestFailed, StreamAppError, Unavailable
    from stream_app.recommender import Recommender
    from stream_app.settings import Settings

__all__ = [
    "BlockingClient",
    "Client",
    "InvalidMessage",
    "Recommender",
    "RequestFailed",
    "Settings",
    "StreamAppError",
    "Unavailable",
]

_MODULES = {
    "BlockingClient": "client",
    "Client": "client",
    "Recommender": "recommender",
    "Settings": "settings",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a Client does not pay for numba, nor a Recommender for Kafka.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'errors')}"), name)
