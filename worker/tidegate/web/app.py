"""The routes, put together."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.staticfiles import StaticFiles

from tidegate import metrics
from tidegate.errors import ModelError
from tidegate.web import api, live, perspective
from tidegate.web.guard import Guard
from tidegate.web.replies import ErrorReply, Refusal, described
from tidegate.web.scorer import Scorers

_CONSOLE = Path(__file__).parent / "console"
_BODIES = (api.ModerateRequest, perspective.AnalyzeCommentRequest, live.ReviewRequest, ErrorReply)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        pairs = [(body, "validation") for body in _BODIES]
        bodies = models_json_schema(pairs, ref_template="#/components/schemas/{model}")[1]["$defs"]  # type: ignore[arg-type]
        document["components"]["schemas"] |= bodies
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{}, {"token": []}]
        return document


def build(scorers: Scorers, queue: live.Live | None, token: str | None, stall_timeout_s: float) -> FastAPI:
    # FastAPI's own pages of docs load their scripts from another site.
    app = _App(
        title="Tidegate",
        version=version("tidegate"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=described(None, 401, 403)["responses"],
    )
    app.add_middleware(Guard, token=token)
    for router in (api.routes(scorers), perspective.routes(scorers), live.routes(queue)):
        app.include_router(router)
    app.mount("/console", StaticFiles(directory=_CONSOLE))
    faults: list[ModelError] = []

    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return FileResponse(_CONSOLE / "index.html")

    @app.get("/metrics", response_class=PlainTextResponse)
    async def exposition() -> Response:
        return Response(generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/healthz", response_class=PlainTextResponse, responses={503: {"content": {"text/plain": {}}}})
    @app.get("/readyz", response_class=PlainTextResponse, responses={503: {"content": {"text/plain": {}}}})
    async def health() -> Response:
        """503 once a model is stuck or broken. It needs no token."""
        if faults or any(scorer.moderator.busy_s() > stall_timeout_s for scorer in scorers):
            return PlainTextResponse("a model is stuck or broken\n", 503)
        return PlainTextResponse("ok\n")

    async def refuse(_: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return Refusal(error.status_code, error.detail, headers=error.headers or {}).reply()
        if isinstance(error, RequestValidationError):
            return Refusal(400, "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())).reply()
        if isinstance(error, ModelError):
            faults[:] = [error]
            return Refusal(500, str(error)).reply()
        return Refusal(400, "The client hung up.").reply()

    for kind in (HTTPException, RequestValidationError, ModelError, ClientDisconnect):
        app.add_exception_handler(kind, refuse)
    return app
