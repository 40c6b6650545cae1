"""What a failure of Redis means: `Unavailable` if it may pass, and `StreamAppError` if it will not."""

import re

from redis import exceptions

from stream_app.errors import StreamAppError, Unavailable

TIMEOUT = 5.0

# By the code that starts Redis's reply.
_PASSING = {
    "OOM": "is full. Raise its maxmemory.",
    "BUSY": "is busy with a script that has run too long.",
    "LOADING": "is still loading its data.",
    "READONLY": "is a replica, and takes no writes. A master is being looked for.",
    "UNBLOCKED": "has stopped being the master.",
    "MASTERDOWN": "is a replica that has lost its master.",
    "NOREPLICAS": "has fewer replicas than its min-replicas-to-write.",
    "MISCONF": "cannot write to its disk.",
    "CLUSTERDOWN": "is in a cluster that is down.",
    **dict.fromkeys(["ASK", "MOVED", "TRYAGAIN"], "is moving this namespace's slot to another node."),
}


def explained(error: Exception, server: str) -> StreamAppError:
    redis, text = f"Redis at {server}", str(error)
    if cause := _PASSING.get(getattr(error, "status_code", None) or ""):
        return Unavailable(f"{redis} {cause}", "Redis")
    if isinstance(error, exceptions.AuthenticationError):
        return StreamAppError(f"{redis} refused the login. Check the password in STREAM_APP_REDIS.")
    if isinstance(error, exceptions.NoPermissionError) or "ACL failure" in text:
        return Denied(f"{redis} denied a right to this login: {text}")
    if "Error compiling script" in text:
        return StreamAppError(f"{redis} is too old. Redis 7.0 or Valkey 7.2 is the least that will do.")
    if isinstance(error, exceptions.ResponseError):
        return StreamAppError(f"{redis} refused: {text}")
    return Unavailable(f"{redis} {_why_no_answer(error)}", "Redis")


class Denied(StreamAppError):
    """The login lacks a right."""


def _why_no_answer(error: Exception) -> str:
    text = str(error)
    if "max number of clients" in text:
        return "has as many clients as its maxclients allows."
    if untrusted := re.search(r"certificate verify failed: ([^(]*)", text):
        return (
            f"has a certificate that is not trusted: {untrusted[1].strip(' .')}. "
            "?ssl_ca_certs=FILE in STREAM_APP_REDIS names its authority."
        )
    if failure := re.search(r"\[(?:SSL|X509)(?:: \w+)?\] ([^(]*)", text):
        return f"failed in TLS: {failure[1].strip()}."
    if isinstance(error, TimeoutError):
        return f"did not answer within {TIMEOUT:g} s. It is busy or frozen, or the network is cut."
    if isinstance(error, exceptions.TimeoutError):
        return "did not complete a connection in time. Check the address, and whether it expects TLS."
    if re.search("closed by server|reset by peer|[Bb]roken pipe|Connection lost", text):
        return (
            "closed the connection. It has stopped or reached its maxclients, "
            "or it expects TLS (rediss://) or a client certificate."
        )
    if "No such file" in text and "connecting to /" not in text:
        return "needs a certificate file that STREAM_APP_REDIS names, and that does not exist."
    return "cannot be reached. Start it with `stream-app up`, or set STREAM_APP_REDIS."
