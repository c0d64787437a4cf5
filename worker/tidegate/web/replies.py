"""JSON in and out. Every error has Google's shape, so that Perspective's clients can read it too."""

import json
from collections.abc import Mapping
from typing import Any

import orjson
from fastapi import Request, Response
from pydantic import BaseModel

from tidegate.errors import RecordError
from tidegate.sources.record import parse

_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}
_MEANINGS = {
    400: "The body is not what the schema describes",
    401: "The token is missing or wrong",
    403: "The request comes from another site",
    404: "No such thing is here",
    409: "The post has changed since it was shown",
    413: "The body, or one post, is too large",
    429: "The server is full. Try again after `Retry-After` seconds",
    503: "Kafka cannot be used",
}


class Problem(BaseModel):
    code: int
    message: str
    status: str
    details: list[dict[str, Any]]


class ErrorReply(BaseModel):
    error: Problem


class Refusal(Exception):
    """Its message holds no post text."""

    def __init__(self, code: int, message: str, *details: dict[str, Any], headers: Mapping[str, str] = {}) -> None:
        super().__init__(message)
        self.code, self._details, self._headers = code, details, headers

    def reply(self) -> Response:
        status = _STATUSES.get(self.code, "INVALID_ARGUMENT")
        error = {"code": self.code, "message": str(self), "status": status, "details": self._details}
        return Response(json.dumps({"error": error}), self.code, self._headers, "application/json")


def reply(value: Any) -> Response:
    return Response(orjson.dumps(value), media_type="application/json")


async def body_of(request: Request) -> Any:
    """Read as a Kafka record is, so that both take the same JSON."""
    try:
        return parse(await request.body())
    except RecordError as error:
        raise Refusal(400, f"The body is refused: {error}.") from None


def described(gives: type[BaseModel] | None, *errors: int, takes: type[BaseModel] | None = None) -> dict[str, Any]:
    """A route's place in the OpenAPI document. The routes read and write plain JSON themselves, for speed."""
    responses = {code: {"content": _content(ErrorReply), "description": _MEANINGS[code]} for code in errors}
    if not takes:
        return {"response_model": gives, "responses": responses}
    body = {"required": True, "content": _content(takes)}
    return described(gives, 400, 413, *errors) | {"openapi_extra": {"requestBody": body}}


def _content(model: type[BaseModel]) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}}
