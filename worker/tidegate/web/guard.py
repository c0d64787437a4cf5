"""What every request passes first: who may ask, from where, how much, and how many at once."""

import asyncio
import hmac
import time
from contextlib import suppress
from importlib.resources import files
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tidegate import metrics
from tidegate.events import MAX_RECORD_BYTES
from tidegate.web.replies import Refusal

MAX_BODY_BYTES = MAX_RECORD_BYTES
MAX_BYTES_IN_FLIGHT = 2 * MAX_BODY_BYTES
_REQUEST_BYTES = 4_096
_BODY_S = 30
_CONSOLE = {"/", *(f"/console/{file.name}" for file in files(__package__).joinpath("console").iterdir())}
_PROBES = {"/healthz", "/readyz"}
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host or "").is_loopback
    return False


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, held = time.monotonic(), 0

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
                route = getattr(scope.get("route"), "path", "none")
                metrics.HTTP_REQUESTS.labels(route, message["status"]).inc()
                metrics.HTTP_TIME.labels(route).observe(time.monotonic() - started)
            await send(message)

        def hold(size: int) -> None:
            nonlocal held
            if self._in_flight + size > MAX_BYTES_IN_FLIGHT:
                raise Refusal(429, "The server is full. Try again shortly.", headers={"Retry-After": "1"})
            self._in_flight, held = self._in_flight + size, held + size

        async def limited() -> Message:
            """Room is taken as the bytes come, so a client that only promises them takes none."""
            try:
                async with asyncio.timeout(started + _BODY_S - time.monotonic()):
                    message = await receive()
            except TimeoutError:
                raise Refusal(408, f"The body did not come within {_BODY_S} s.") from None
            _check_size(held - _REQUEST_BYTES + len(message.get("body", b"")))
            hold(len(message.get("body", b"")))
            return message

        try:
            self._admit(request := Request(scope))
            if request.method == "POST":
                _check_size(int(request.headers.get("content-length", 0)))
                hold(_REQUEST_BYTES)
            await self._app(scope, limited if held else receive, answer)
        except Refusal as refusal:
            await refusal.reply()(scope, receive, answer)
        finally:
            self._in_flight -= held
        return None

    def _admit(self, request: Request) -> None:
        path, headers = request.scope["path"], request.headers
        if path in _PROBES:
            return
        # Another site can point its own name at loopback, and is then of the same origin.
        if not self._token and not is_loopback(_host_name(headers.get("host", ""))):
            raise Refusal(403, "With no token, only the names of loopback are served. Set --token.")
        if path in _CONSOLE:
            return
        if site := headers.get("sec-fetch-site"):
            foreign = site not in ("same-origin", "none")
        else:
            foreign = "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
        if foreign:
            raise Refusal(403, "A page on another site may not use this server.")
        if self._token and not any(
            hmac.compare_digest(each.encode(), self._token.encode()) for each in _shown(request)
        ):
            message = "Give the token as `Authorization: Bearer`, or as `?key=`."
            raise Refusal(401, message, headers={"WWW-Authenticate": "Bearer"})


def _shown(request: Request) -> tuple[str, ...]:
    bearer = request.headers.get("authorization", "").partition(" ")[2].strip()
    return bearer, request.headers.get("x-goog-api-key", ""), request.query_params.get("key", "")


def _host_name(header: str) -> str | None:
    with suppress(ValueError):
        return urlsplit(f"//{header}").hostname
    return None


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refusal(413, f"The body is over {MAX_BODY_BYTES:,} bytes.")
