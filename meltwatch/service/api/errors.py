"""Maps exceptions to HTTP responses, and describes those responses for OpenAPI."""

import json
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from meltwatch.core.errors import ConflictError, InputError, NotFoundError, StorageUnavailableError

STATUS_CODES = {
    NotFoundError: 404,
    ConflictError: 409,
    InputError: 422,
    StorageUnavailableError: 507,
}
MAX_VALIDATION_ERRORS = 20

type ResponseDescriptions = dict[int | str, dict[str, Any]]


class ErrorResponse(BaseModel):
    detail: str


def describe_error(status_code: int, description: str) -> ResponseDescriptions:
    """Return a value for a route's `responses` parameter."""
    return {status_code: {"description": description, "model": ErrorResponse}}


def describe_media_type(media_type: str) -> ResponseDescriptions:
    """Return the `responses` parameter of a route whose body is not JSON."""
    return {200: {"content": {media_type: {}}}}


NOT_FOUND_RESPONSES = describe_error(404, "The object does not exist.")
CHANGE_ERROR_RESPONSES = (
    NOT_FOUND_RESPONSES
    | describe_error(409, "The current state does not allow the request.")
    | describe_error(507, "The change cannot be stored.")
)


def add_exception_handlers(application: FastAPI) -> None:
    for exception_type, status_code in STATUS_CODES.items():
        application.add_exception_handler(exception_type, partial(_handle_error, status_code))
    application.exception_handler(RequestValidationError)(_handle_validation_error)


async def _handle_error(status_code: int, _: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, status_code)


async def _handle_validation_error(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's default handler echoes the input, and fails on a NaN or a lone surrogate in it."""
    details = [
        {key: detail[key] for key in ("loc", "msg", "type")}
        for detail in error.errors()[:MAX_VALIDATION_ERRORS]
    ]
    return Response(json.dumps({"detail": details}), 422, media_type="application/json")
