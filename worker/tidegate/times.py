"""Times as events and posts spell them. Inside, a time is seconds since 1970."""

import re
from contextlib import suppress
from datetime import UTC, datetime

_LATEST_S = 1e10
# Not 01/02/2027, which could be either month.
_SPELLINGS = [
    date + time
    for date in ("%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y")
    for time in (" %H:%M:%S", " %H:%M", "")
] + ["%a %b %d %H:%M:%S %z %Y"]
_MAX_CHARS = 64
_SPREADSHEET_1970 = 25_569


def stamp(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse(value: object) -> float | None:
    """A date that can be read only one way, in UTC unless it says otherwise; seconds, milli-, micro- or
    nanoseconds since 1970; or a spreadsheet's count of days."""
    if type(value) not in (str, int, float):
        return None
    with suppress(ValueError, OverflowError):
        number = float(value)  # type: ignore[arg-type]
        readings = ((number - _SPREADSHEET_1970) * 86_400, *(number / unit for unit in (1, 1e3, 1e6, 1e9)))
        return next((time_s for time_s in readings if _LATEST_S / 100 < time_s < _LATEST_S), None)
    text = str(value)[:_MAX_CHARS].strip().upper()
    for spelling in (None, *_SPELLINGS) if re.search(r"\d{4}", text) and not re.match(r"\d\d?/", text) else ():
        with suppress(ValueError, OverflowError):
            time = datetime.strptime(text, spelling) if spelling else datetime.fromisoformat(text.replace(" UTC", "Z"))
            return max(0.0, time.replace(tzinfo=time.tzinfo or UTC).timestamp())
    return None
