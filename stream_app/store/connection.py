"""Sending commands and scripts to Redis."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, Self

import hiredis
from redis import exceptions
from redis.asyncio.connection import AbstractConnection

from stream_app.errors import StreamAppError
from stream_app.settings import Settings
from stream_app.store.failures import TIMEOUT, explained
from stream_app.store.layout import Keys
from stream_app.store.servers import Servers

# Small enough that Redis, which serves one command at a time, stays responsive.
_PAGE = 500
_MOST_REDIRECTS = 3
_FAILURES = (exceptions.RedisError, TimeoutError)


class Connection:
    """Sends commands as they are written, and returns Redis's replies as plain bytes, numbers and lists.

    After any failure it starts afresh, since the address may lead to another server by then.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.keys = Keys.of(settings.namespace)
        self._servers = Servers(settings.redis.get_secret_value())
        # A turn through redis-py's client and pool costs more than a short command does.
        self._idle: list[AbstractConnection] = []
        self._usable: set[AbstractConnection] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._drop_sockets()

    @property
    def address(self) -> str:
        return self._servers.name

    async def call(self, *command: Any) -> Any:
        try:
            return await self._execute(command)
        except _FAILURES as error:
            raise await self._failed(error) from error

    async def run(self, script: str, keys: Iterable[str] = (), *arguments: Any) -> Any:
        """A script's KEYS are `meta`, `log`, and then `keys`: all that it may touch."""
        source, digest = _script(script)
        declared = (self.keys.meta, self.keys.log, *keys)
        rest = (len(declared), *declared, *arguments)
        try:
            try:
                return await self._execute(("EVALSHA", digest, *rest))
            except exceptions.NoScriptError:
                return await self._execute(("EVAL", source, *rest))
        except _FAILURES as error:
            raise await self._failed(error) from error

    async def scan(self, command: tuple[str, ...], *options: str) -> AsyncIterator[list[bytes]]:
        """The pages of a SCAN or an HSCAN. All use one socket, since a cursor is one server's own."""
        # SCAN itself is never redirected. A key that never exists is, even while its slot is on the move.
        probe = ("EXISTS", f"{self.keys.prefix}absent")
        await self.call(*probe)
        socket, cursor = None, None
        try:
            async with asyncio.timeout(TIMEOUT):
                socket = await self._take_socket()
            while cursor != b"0":
                async with asyncio.timeout(TIMEOUT):
                    cursor, page = await _ask(socket, (*command, cursor or 0, "COUNT", _PAGE, *options))
                    if cursor == b"0":
                        await _ask(socket, probe)
                if page:
                    yield page
        except _FAILURES as error:
            raise await self._failed(error) from error
        finally:
            await self._give_back(socket)

    async def _execute(self, command: tuple[Any, ...], redirects: int = 0) -> Any:
        socket = None
        try:
            async with asyncio.timeout(TIMEOUT):
                socket = await self._take_socket()
                return await _ask(socket, command)
        except exceptions.MovedError as moved:
            if redirects == _MOST_REDIRECTS:
                raise
            self._servers.use(moved.host, moved.port)
            await self._drop_sockets()
        finally:
            await self._give_back(socket)
        return await self._execute(command, redirects + 1)

    async def _take_socket(self) -> AbstractConnection:
        if self._idle:
            socket = self._idle.pop()
            await self._servers.revive(socket)
        else:
            usable, socket = self._usable, await self._servers.connect()
            usable.add(socket)
        return socket

    async def _give_back(self, socket: AbstractConnection | None) -> None:
        if socket in self._usable:
            self._idle.append(socket)
        elif socket:
            await socket.disconnect(nowait=True)

    async def _failed(self, error: Exception) -> StreamAppError:
        failure = explained(error, self.address)
        self._servers.look_again()
        await self._drop_sockets()
        return failure

    async def _drop_sockets(self) -> None:
        """Those that are in use are closed when they come back."""
        idle, self._idle, self._usable = self._idle, [], set()
        for socket in idle:
            with suppress(*_FAILURES):
                await socket.disconnect(nowait=True)


async def _ask(socket: AbstractConnection, command: tuple[Any, ...]) -> Any:
    # redis-py packs in Python, at a microsecond for each of a batch's thousands of keys.
    await socket.send_packed_command(hiredis.pack_command(command))
    return await socket.read_response()


def pairs(flat: list[Any]) -> dict[Any, Any]:
    """A hash, from the way that Redis lists one."""
    return dict(zip(flat[::2], flat[1::2], strict=True))


@cache
def _script(name: str) -> tuple[str, str]:
    # The flags must stay on the first line. They make a script refuse a full Redis before it writes anything.
    flags, _, body = _read_lua(name).partition("\n")
    body = re.sub(r"^-- include (\w+)$", lambda line: _read_lua(line[1]), body, flags=re.MULTILINE)
    source = "\n".join([flags, _read_lua("prelude"), body])
    return source, sha1(source.encode(), usedforsecurity=False).hexdigest()


def _read_lua(name: str) -> str:
    return (files(__package__) / "scripts" / f"{name}.lua").read_text("utf-8")
