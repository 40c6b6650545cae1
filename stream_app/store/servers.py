"""Which Redis server to talk to: the one in the URL, the one that Sentinel names, or a cluster's node."""

import ssl
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from redis import exceptions
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from stream_app.errors import StreamAppError, Unavailable
from stream_app.store.failures import TIMEOUT

Address = dict[str, Any]
Result = TypeVar("Result")

_SENTINEL_TIMEOUT = 1.0


class Servers:
    """A URL may list several hosts: Sentinels, or nodes of a cluster. Each is tried in turn."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        self._master_name = None
        try:
            parts = urlsplit(f"//{rest}".replace(",", "%2C").replace("[", "%5B").replace("]", "%5D"))
            login, at, hosts = parts.netloc.rpartition("@")
            path, default_port = parts.path, 6379
            if scheme.endswith("+sentinel"):
                name, _, database = path.removeprefix("/").partition("/")
                scheme, path, default_port = scheme.removesuffix("+sentinel"), f"/{database}", 26379
                self._master_name = unquote(name)
            listed = [urlsplit(f"//{host}") for host in unquote(hosts).split(",")]
            self._listed: list[Address] = [
                {"host": each.hostname or "localhost", "port": each.port or default_port} for each in listed
            ]
            # Retries are left to the caller, which knows what may be repeated. The timeout is ours too:
            # redis-py's makes a task for each command, and on Python 3.11 can swallow a cancellation.
            self._pool = ConnectionPool.from_url(
                f"{scheme}://{login}{at}{path}?{parts.query}",
                protocol=2,
                retry=Retry(NoBackoff(), 0),
                socket_timeout=None,
                socket_connect_timeout=TIMEOUT / (len(listed) + 0.5),
            )
        except ValueError:
            raise StreamAppError("bad setting redis: the URL cannot be read") from None
        if self._master_name == "":
            raise StreamAppError("bad setting redis: name the master, as in redis+sentinel://host/mymaster")
        options = self._options = dict(self._pool.connection_kwargs)
        self._sentinel_login = {
            name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")
        }
        if scheme == "rediss":
            # Python 3.13 would refuse an authority that lacks some extensions, as `openssl req` makes one.
            options.setdefault("ssl_exclude_verify_flags", [ssl.VERIFY_X509_STRICT])
        if scheme == "unix":
            self._listed = [{"path": options["path"]}]
        self._current: Address | None = None
        self.name = ",".join(map(_name, self._listed))

    async def connect(self) -> AbstractConnection:
        if self._current:
            return await self._open(self._current)
        if self._master_name:
            self.use(*await self._first_to_answer(self._ask_sentinel))
            return await self.connect()
        return await self._first_to_answer(self._open)

    async def revive(self, connection: AbstractConnection) -> None:
        """Connect again, if the server has closed a connection that lay idle."""
        await self._pool.ensure_connection(connection)

    def use(self, host: str, port: int) -> None:
        """Talk to this server from now on. A cluster leaves the host out if it is the one that was asked."""
        self._current = {"host": host or (self._current or self._listed[0])["host"], "port": port}
        self.name = _name(self._current)

    def look_again(self) -> None:
        self._current = None

    async def _first_to_answer(self, attempt: Callable[[Address], Awaitable[Result]]) -> Result:
        for remaining in reversed(range(len(self._listed))):
            address = self._listed[0]
            self.name = _name(address)
            try:
                return await attempt(address)
            except BaseException as error:
                self._listed.append(self._listed.pop(0))
                if not (remaining and isinstance(error, exceptions.RedisError | Unavailable)):
                    raise
        raise AssertionError("a URL lists at least one host")

    async def _open(self, address: Address, **options: Any) -> AbstractConnection:
        try:
            connection = self._pool.connection_class(**self._options | address | options)
        except TypeError as error:
            raise StreamAppError(f"bad setting redis: {str(error).partition('() ')[2]}") from None
        await connection.connect()
        return connection

    async def _ask_sentinel(self, address: Address) -> tuple[str, int]:
        timeouts = dict.fromkeys(["socket_timeout", "socket_connect_timeout"], _SENTINEL_TIMEOUT)
        try:
            sentinel = await self._open(address, db=0, **self._sentinel_login, **timeouts)
            try:
                await sentinel.send_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._master_name)
                master = await sentinel.read_response()
            finally:
                await sentinel.disconnect(nowait=True)
        except exceptions.AuthenticationError:
            raise StreamAppError(
                f"Sentinel at {self.name} refused the login. Check ?sentinel_password= in STREAM_APP_REDIS."
            ) from None
        if not master:
            raise Unavailable(f"Sentinel at {self.name} knows no master {self._master_name!r}.", "Redis")
        return master[0].decode(), int(master[1])


def _name(address: Address) -> str:
    return ":".join(map(str, address.values()))
