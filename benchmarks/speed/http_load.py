"""An HTTP client that costs far less than any server: it sends ready bytes, and decodes after the clock."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from typing import cast
from urllib.parse import urlsplit

import uvloop
from msgspec.json import encode

from benchmarks.speed.figures import WorkNotDone
from benchmarks.speed.load import PATIENCE

_HEAD = "POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n"
_LENGTH = b"Content-Length: "


def post_all(url: str, messages: Sequence[object], at_once: int) -> tuple[float, list[bytes]]:
    """The seconds that it took, and the answers' bodies in the order of their arrival."""
    parts, answers = urlsplit(url), list[bytes]()
    requests = iter([_HEAD.format(parts.path, len(body)).encode() + body for body in map(encode, messages)])

    async def post() -> float:
        loop = asyncio.get_running_loop()
        callers = [_Caller(requests, answers) for _ in range(at_once)]
        for caller in callers:
            await loop.create_connection(lambda caller=caller: caller, parts.hostname, parts.port)
        started = time.perf_counter()
        for caller in callers:
            caller.send_next()
        await asyncio.wait_for(asyncio.gather(*(caller.ended for caller in callers)), 5 * PATIENCE)
        return time.perf_counter() - started

    return uvloop.run(post()), answers


class _Caller(asyncio.Protocol):
    def __init__(self, requests: Iterator[bytes], answers: list[bytes]) -> None:
        self._requests, self._answers, self._received = requests, answers, b""
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def send_next(self) -> None:
        if request := next(self._requests, None):
            self._transport.write(request)
        else:
            self.ended.set_result(None)
            self._transport.close()

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, is_whole, body = self._received.partition(b"\r\n\r\n")
        if not is_whole or len(body) < int(head.partition(_LENGTH)[2].partition(b"\r")[0]):
            return
        self._received = b""
        if head.startswith(b"HTTP/1.1 2"):
            self._answers.append(body)
            self.send_next()
        else:
            self.ended.set_exception(WorkNotDone(f"HTTP answered {head[9:12].decode()}: {body!r:.300}"))

    def connection_lost(self, error: Exception | None) -> None:
        if not self.ended.done():
            self.ended.set_exception(WorkNotDone(f"the server closed a connection: {error}"))
