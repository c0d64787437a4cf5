"""Errors, named for whose fault they are. Each message is one line that is safe to log."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError


class TidegateError(Exception):
    """The operator can mend this, and the message says how. Commands print it without a traceback."""


class BundleError(TidegateError):
    """A model bundle is missing, damaged or too new."""


class DeviceError(TidegateError):
    """The device that was asked for cannot be used."""


class ModelError(TidegateError):
    """The runtime fails whatever it is given, so no post is to blame."""


class BrokerError(TidegateError):
    """Kafka cannot be reached, lacks a topic or refuses a write."""


class RecordError(TidegateError):
    """One input record is at fault. `reason` is a short metric label; the message holds no post text."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


def describe(error: Exception) -> str:
    """One line for an error. Pydantic's own message would quote the input, which may be a post or a secret."""
    if not isinstance(error, ValidationError):
        return str(error)
    faults = error.errors(include_input=False)[:5]
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ") for fault in faults)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of what only an extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise TidegateError(f"This needs {error.name}. Install the extra: pip install 'tidegate[{extra}]'") from None
