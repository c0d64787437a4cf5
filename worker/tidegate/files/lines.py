"""Numbered lines of bounded length."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any, TextIO

from tidegate.errors import RecordError
from tidegate.events import MAX_RECORD_BYTES

Line = tuple[int, str | RecordError]
Row = tuple[int, Any]
"""A line number, and the parsed record that starts there or its `RecordError`."""

_UNDECODED = re.compile("[\udc80-\udcff]")


def too_long() -> RecordError:
    return RecordError("too_large", f"the row is over {MAX_RECORD_BYTES:,} characters")


def encoding_fault(text: str) -> RecordError | None:
    if text.isascii() or not _UNDECODED.search(text):
        return None
    return RecordError("invalid_post", "not valid UTF-8: save the file as UTF-8, or set --encoding, such as cp1252")


def numbered_lines(file: TextIO, first: int = 1, start: str = "") -> Iterator[Line]:
    """`start` is what has already been read of line `first`."""
    for number in count(first):
        line, start = start + file.readline(MAX_RECORD_BYTES + 1), ""
        if not line:
            return
        if len(line) <= MAX_RECORD_BYTES:
            # Files that were joined end to end keep their byte-order marks.
            yield number, encoding_fault(line) or line.removeprefix("\ufeff")
            continue
        while line and not line.endswith("\n"):
            line = file.readline(MAX_RECORD_BYTES)
        yield number, too_long()
