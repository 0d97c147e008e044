"""The API's error responses."""

from http import HTTPStatus

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from siteatlas.core.errors import Code, SitemapError

_HTTP_STATUSES = {
    **dict.fromkeys((Code.INVALID_INPUT, Code.INVALID_URL), 400),
    Code.UNSAFE_ADDRESS: 403,
    Code.NOT_FOUND: 404,
    Code.LIMIT_EXCEEDED: 413,
    **dict.fromkeys((Code.NOT_A_SITEMAP, Code.XML_PARSE_ERROR), 422),
    Code.TIMEOUT: 504,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message

    @classmethod
    def from_exception(cls, error: BaseException) -> ApiError:
        """The message of an unexpected exception is withheld, because it may contain a path or a secret."""
        if isinstance(error, ApiError):
            return error
        if isinstance(error, SitemapError):
            return cls(_HTTP_STATUSES.get(error.code, 502), error.code, error.message)
        if isinstance(error, RequestValidationError):
            first = error.errors()[0]
            name = ".".join(part for part in first["loc"][1:2] if isinstance(part, str)) or "the body"
            return cls(400, Code.INVALID_INPUT, f"{name}: {first['msg']}")
        if isinstance(error, HTTPException):
            return cls(error.status_code, HTTPStatus(error.status_code).name, error.detail)
        return cls(500, "INTERNAL_ERROR", "the server raised an unexpected error; its log has the traceback")

    def to_dict(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}

    def to_response(self) -> JSONResponse:
        return JSONResponse({"success": False, "error": self.to_dict()}, self.status, _HEADERS.get(self.status))


async def handle_exception(_: Request, error: Exception) -> JSONResponse:
    return ApiError.from_exception(error).to_response()
