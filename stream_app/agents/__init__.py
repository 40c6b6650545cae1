"""The learn and serve workers."""

from stream_app.agents.process import run_worker

__all__ = ["run_worker"]
