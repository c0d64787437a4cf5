"""JSON Lines, and JSON arrays of any length."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from tidegate.errors import RecordError
from tidegate.events import MAX_RECORD_BYTES
from tidegate.files.lines import Line, Row, encoding_fault, numbered_lines
from tidegate.sources.record import parse

_BLOCK_CHARS = 65_536
_BETWEEN = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder()


def _read_lines(lines: Iterable[Line]) -> Iterator[Row]:
    for number, line in lines:
        if isinstance(line, RecordError):
            yield number, line
        elif line.strip():
            try:
                yield number, parse(line)
            except RecordError as error:
                yield number, error


def read(file: TextIO) -> Iterator[Row]:
    """An array, objects laid out over several lines, or JSON Lines: the first characters tell which."""
    number = 1
    while (start := file.read(1)).isspace():
        number += start == "\n"
    if start == "{":
        start += file.readline(1)
    if start in ("[", "{\n"):
        return _Values(file, number, start).rows()
    return _read_lines(numbered_lines(file, number, start))


class _Values:
    """JSON values one after another, whether in an array or not."""

    def __init__(self, file: TextIO, number: int, start: str) -> None:
        self._file = file
        self._number = number
        self._buffer = start
        self._at = 0
        self._indent: str | None = ""
        """What stands before the next value on its line, if that is only space."""

    def rows(self) -> Iterator[Row]:
        in_array = False
        while self._skip_gap():
            if self._buffer.startswith("]" if in_array else "[", self._at):
                self._advance(self._at + 1)
                in_array = not in_array
                continue
            number, indent = self._number, self._indent
            try:
                yield number, self._value()
            except (ValueError, RecursionError) as error:
                cause = error.msg if isinstance(error, json.JSONDecodeError) else "too deep or too long a value"
                resumed = indent is not None and self._skip_to(f"\n{indent}{{")
                ending = "" if resumed else ", so nothing after this was read"
                yield number, RecordError("invalid_json", f"not JSON ({cause}){ending}")
                if not resumed:
                    return
        if in_array:
            yield self._number, RecordError("invalid_json", "the file ends before the array does")

    def _value(self) -> object:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                # No token spans lines, so a fault before a line's end is not for want of more text.
                if self._buffer.find("\n", error.pos) < 0 and self._read_more():
                    continue
                raise
            if end < len(self._buffer) or not self._read_more():
                fault = encoding_fault(self._buffer[self._at : end])
                self._advance(end)
                return fault or value

    def _skip_gap(self) -> bool:
        """Whether anything follows."""
        while True:
            self._advance(_BETWEEN.match(self._buffer, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._buffer):
                return True
            if not self._read_more():
                return False

    def _skip_to(self, marker: str) -> bool:
        """After broken syntax, the next value is the next object that is indented as the broken one was."""
        while (found := self._buffer.find(marker, self._at)) < 0:
            self._advance(max(self._at, len(self._buffer) - len(marker)))
            if not self._read_more():
                return False
        self._advance(found)
        return True

    def _advance(self, to: int) -> None:
        passed, self._at = self._buffer[self._at : to], to
        self._number += passed.count("\n")
        _, newline, tail = passed.rpartition("\n")
        before = "" if newline else self._indent
        self._indent = None if before is None or tail.strip() or len(before) > _BLOCK_CHARS else before + tail

    def _read_more(self) -> bool:
        waiting = len(self._buffer) - self._at
        if waiting > MAX_RECORD_BYTES:
            raise ValueError
        if more := self._file.read(max(_BLOCK_CHARS, waiting)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
