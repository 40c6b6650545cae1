"""The errors that users see. Each message is one line that names the cause."""


class StreamAppError(Exception):
    """Something that the user can put right; commands print it without a traceback."""


class InvalidMessage(StreamAppError, ValueError):
    """An event or a request breaks the message format or a limit."""


class Unavailable(StreamAppError, ConnectionError):
    """Kafka, Redis or a worker did not answer."""

    def __init__(self, message: str, service: str = "A worker") -> None:
        super().__init__(message)
        self.service = service


class RequestFailed(StreamAppError):
    """A worker answered a request with an error."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
