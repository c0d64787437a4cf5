"""Logs go to stderr, as text or as JSON lines, and never hold a post's text."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

from tidegate.errors import TidegateError

# Their debug and info lines can quote records.
_LIBRARY_LEVEL = logging.WARNING
_REPEAT_AFTER_S = 10
# These warn of each retry. Their lasting faults reach Tidegate as exceptions.
_NOISY = {
    "aiokafka.consumer.group_coordinator": logging.ERROR,
    "kafka": logging.CRITICAL,
    "faust": logging.ERROR,
    "mode": logging.ERROR,
    "websockets": logging.ERROR,
}


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return "\n".join([prefix + record.getMessage(), *_trace(record)])


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        return json.dumps(line | {"trace": trace} if (trace := _trace(record)) else line)


def _trace(record: logging.LogRecord) -> list[str]:
    """Where an error came from, and its kind. Its message might quote a post, unless it is one of ours."""
    error = record.exc_info[1] if record.exc_info else None
    if error is None:
        return []
    frames = [f"  {at.filename}:{at.lineno} in {at.name}" for at in traceback.extract_tb(error.__traceback__)]
    return [
        *frames,
        type(error).__name__ + (f": {error}" if isinstance(error, TidegateError | OSError) else ""),
    ]


class _Stderr(logging.Handler):
    """Looks `sys.stderr` up for each line, so that a progress bar can keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(self.format(record) + "\n")


class _Once(logging.Filter):
    """While Kafka is down, its client says so many times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._shown_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("aiokafka"):
            return True
        place = record.pathname, record.lineno
        if is_due := record.created - self._shown_at.get(place, 0) > _REPEAT_AFTER_S:
            self._shown_at[place] = record.created
        return is_due


def configure(level: str = "info", *, service: bool = False) -> None:
    """A service logs JSON when it is not on a terminal."""
    handler = _Stderr()
    handler.addFilter(_Once())
    handler.setFormatter(_Json() if service and not sys.stderr.isatty() else _Text())
    logging.basicConfig(level=_LIBRARY_LEVEL, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name, least in (_NOISY | dict.fromkeys(["tidegate", "tidegate_train"], level.upper())).items():
        logging.getLogger(name).setLevel(least)
