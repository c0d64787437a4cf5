"""`tidegate serve`, from its socket to SIGTERM."""

import asyncio
import os
import re
import signal
import socket

import uvicorn
import uvloop

from tidegate.errors import TidegateError
from tidegate.scoring.moderator import Moderator
from tidegate.settings import Settings
from tidegate.stream.cluster import connect
from tidegate.web import app
from tidegate.web.guard import is_loopback
from tidegate.web.live import Live
from tidegate.web.scorer import Scorer, Scorers

MIN_TOKEN_CHARS = 16
_DRAIN_S = 8


def run(settings: Settings) -> None:
    token, live = _token(settings), None
    if "brokers" in settings.model_fields_set:
        topics = [settings.labels_topic, settings.alerts_topic, settings.incidents_topic, settings.reviews_topic]
        live = Live(settings, connect(settings, topics))
    chosen = [settings, *(settings.with_model(model, None) for model in settings.other_models or ())]
    moderators = {moderator.model: moderator for moderator in map(Moderator.from_settings, chosen)}
    # The access log is off because an address can hold the token.
    config = uvicorn.Config(
        app.build(Scorers(map(Scorer, moderators.values())), live, token, settings.stall_timeout_s),
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_DRAIN_S,
    )
    listener = _listen(settings.host, settings.port)
    # Uvicorn raises the signal again once it has stopped.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    host, port = listener.getsockname()[:2]
    print(f"http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
    loop = uvloop.new_event_loop()
    work = [uvicorn.Server(config).serve([listener]), *([live.run()] if live else [])]
    done, _ = loop.run_until_complete(asyncio.wait(map(loop.create_task, work), return_when=asyncio.FIRST_COMPLETED))
    done.pop().result()


def _token(settings: Settings) -> str | None:
    token = settings.token.get_secret_value() if settings.token else None
    if settings.token_file:
        token = settings.token_file.read_text("utf-8-sig", errors="replace").strip()
    if token is None and not is_loopback(settings.host):
        raise TidegateError(f"On {settings.host}, others could reach the server. Set TIDEGATE_TOKEN or --token-file.")
    if token is not None and not re.fullmatch(f"[!-~]{{{MIN_TOKEN_CHARS},}}", token):
        raise TidegateError(f"A token needs {MIN_TOKEN_CHARS} ASCII characters or more. Try: openssl rand -hex 16")
    return token


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise TidegateError(f"Cannot listen on {host}:{port}: {error.strerror}. Check --port and --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
