"""Writing replies."""

from typing import Any

import msgspec

from stream_app.contract.messages import MAX_MESSAGE_BYTES, ErrorReply, Problem, Reply

_encode = msgspec.json.Encoder().encode


class Envelope(msgspec.Struct):
    """What can still be read of a bad request, or of any reply."""

    request_id: str | int
    user_id: Any = None
    reply_to: Any = None


def encode_reply(reply: Reply | ErrorReply) -> bytes:
    value = _encode(reply)
    if len(value) <= MAX_MESSAGE_BYTES or isinstance(reply, ErrorReply):
        return value
    problem = Problem("reply_too_large", "the reply would pass the limit of 1 MB; ask for fewer items")
    return _encode(ErrorReply(reply.request_id, problem))


def refusal_in_place_of(reply: bytes, problem: Problem) -> bytes:
    return _encode(ErrorReply(msgspec.json.decode(reply, type=Envelope).request_id, problem))
