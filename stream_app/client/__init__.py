"""Clients of a running system."""

from stream_app.client.asynchronous import Client
from stream_app.client.blocking import BlockingClient

__all__ = ["BlockingClient", "Client"]
