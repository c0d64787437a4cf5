"""Times as events and posts spell them. Inside, a time is seconds since 1970."""

from contextlib import suppress
from datetime import UTC, datetime

_LATEST_S = 1e10


def stamp(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse(value: object) -> float | None:
    """ISO 8601, in UTC unless it says otherwise; or seconds, milli-, micro- or nanoseconds since 1970."""
    if type(value) not in (str, int, float):
        return None
    with suppress(ValueError, OverflowError):
        number = float(value)  # type: ignore[arg-type]
        return next((number / unit for unit in (1, 1e3, 1e6, 1e9) if _LATEST_S / 100 < number / unit < _LATEST_S), None)
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(str(value).strip().upper().replace(" UTC", "Z"))
        return max(0.0, time.replace(tzinfo=time.tzinfo or UTC).timestamp())
    return None
