"""JSON answers, and the one form that every refusal takes."""

from collections.abc import Mapping

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from stream_app.errors import InvalidMessage, StreamAppError, Unavailable


class Refusal(Exception):
    """Raised by a route or the guard, and sent as `{"error": {"code": …, "message": …}}`."""

    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = headers

    def response(self) -> web.Response:
        return json_response({"error": {"code": self.code, "message": str(self)}}, self.status, self.headers)


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(value), status=status, headers=headers, content_type="application/json"
    )


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        return refusal.response()
    except InvalidMessage as error:
        return Refusal(400, "invalid_request", str(error)).response()
    except Unavailable as error:
        return Refusal(503, "unavailable", str(error), {"Retry-After": "1"}).response()
    except StreamAppError as error:
        return Refusal(502, "refused", str(error)).response()
    except web.HTTPNotFound:
        return Refusal(404, "not_found", f"this worker has no route {request.path!r:.100}").response()
    except web.HTTPMethodNotAllowed as error:
        allowed = error.headers["Allow"]
        return Refusal(
            405, "method_not_allowed", f"this route takes {allowed}", {"Allow": allowed}
        ).response()
