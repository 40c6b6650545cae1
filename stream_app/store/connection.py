"""The connection to Redis, its scripts, and what its failures mean."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, Self

from redis import exceptions
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from stream_app.errors import StreamAppError, Unavailable
from stream_app.settings import Settings
from stream_app.store.layout import Keys

TIMEOUT = 5.0
# Replies of a Redis that is busy with a script, cannot save, or has become a replica.
_PASSING_REFUSALS = ("BUSY", "MISCONF", "NOREPLICAS", "UNBLOCKED")


class Connection:
    """Sends commands as they are written, and returns Redis's replies as plain bytes, numbers and lists."""

    def __init__(self, settings: Settings) -> None:
        self.keys = Keys(settings.namespace)
        try:
            # Retries are left to the caller, which knows what may be repeated. The timeout is ours too:
            # redis-py's makes a task for each command, and on Python 3.11 can swallow a cancellation.
            self._pool = ConnectionPool.from_url(
                settings.redis.get_secret_value(),
                protocol=2,
                retry=Retry(NoBackoff(), 0),
                socket_timeout=None,
                socket_connect_timeout=TIMEOUT,
            )
        except ValueError:
            raise StreamAppError("bad setting redis: the URL cannot be read") from None
        self._idle: list[AbstractConnection] = []
        place = self._pool.connection_kwargs
        self.address = place.get("path") or f"{place.get('host', 'localhost')}:{place.get('port', 6379)}"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.aclose()

    async def call(self, *command: Any) -> Any:
        with self._errors():
            return await self._execute(*command)

    async def run(self, script: str, *arguments: Any) -> Any:
        source, digest = _script(script)
        with self._errors():
            try:
                return await self._execute("EVALSHA", digest, 0, self.keys.prefix, *arguments)
            except exceptions.NoScriptError:
                return await self._execute("EVAL", source, 0, self.keys.prefix, *arguments)

    async def _execute(self, *command: Any) -> Any:
        async with asyncio.timeout(TIMEOUT):
            # A turn through redis-py's client and pool costs more than a short command does.
            connection = self._idle.pop() if self._idle else await self._pool.get_connection()
            try:
                await self._pool.ensure_connection(connection)
                await connection.send_command(*command)
                return await connection.read_response()
            finally:
                self._idle.append(connection)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        redis = f"Redis at {self.address}"
        try:
            yield
        except exceptions.AuthenticationError:
            raise StreamAppError(
                f"{redis} refused the login. Check the password in STREAM_APP_REDIS."
            ) from None
        except exceptions.OutOfMemoryError:
            raise Unavailable(f"{redis} is full. Raise its maxmemory.", "Redis") from None
        except (exceptions.BusyLoadingError, exceptions.ReadOnlyError, exceptions.MasterDownError) as error:
            raise Unavailable(f"{redis} is not ready: {error}", "Redis") from None
        except (exceptions.ConnectionError, exceptions.TimeoutError, TimeoutError) as error:
            advice = "Start it with `stream-app up`, or set STREAM_APP_REDIS."
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                advice = "Its certificate is not trusted: add ?ssl_ca_certs=FILE to STREAM_APP_REDIS."
            raise Unavailable(f"{redis} cannot be reached. {advice}", "Redis") from error
        except exceptions.ResponseError as error:
            if str(error).startswith(_PASSING_REFUSALS):
                raise Unavailable(f"{redis} is not ready: {error}", "Redis") from None
            raise StreamAppError(f"{redis} refused: {error}") from error


def pairs(flat: list[Any]) -> dict[Any, Any]:
    """A hash, from the way that Redis lists one."""
    return dict(zip(flat[::2], flat[1::2], strict=True))


@cache
def _script(name: str) -> tuple[str, str]:
    folder = files(__package__) / "scripts"
    # The flags must stay on the first line. They make a script refuse a full Redis before it writes anything.
    flags, _, body = (folder / f"{name}.lua").read_text("utf-8").partition("\n")
    source = "\n".join([flags, (folder / "prelude.lua").read_text("utf-8"), body])
    return source, sha1(source.encode(), usedforsecurity=False).hexdigest()
