"""JSON Lines, and JSON arrays of any length."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from tidegate.errors import RecordError
from tidegate.events import MAX_RECORD_BYTES
from tidegate.files.lines import Line, Row, encoding_fault, numbered_lines, too_long
from tidegate.sources.record import parse

_BLOCK_CHARS = 65_536
_BETWEEN = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder()


def read_lines(lines: Iterable[Line]) -> Iterator[Row]:
    for number, line in lines:
        if isinstance(line, RecordError):
            yield number, line
        elif line.strip():
            try:
                yield number, parse(line)
            except RecordError as error:
                yield number, error


def read_any(file: TextIO) -> Iterator[Row]:
    """An array, objects laid out over several lines, or JSON Lines: the first characters tell which."""
    number = 1
    while (start := file.read(1)).isspace():
        number += start == "\n"
    if start == "{":
        start += file.readline(1)
    if start in ("[", "{\n"):
        return _read_values(file, number, start)
    return read_lines(numbered_lines(file, number, start))


def _read_values(file: TextIO, number: int, buffer: str) -> Iterator[Row]:
    """After broken syntax nothing says where the next value starts, so that ends the reading."""
    at, in_array = 0, False
    while True:
        start = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
        number, at = number + buffer.count("\n", at, start), start
        if buffer.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        try:
            value, end = _DECODER.raw_decode(buffer, at)
            fault = None
        except (ValueError, RecursionError) as error:
            fault = error
        if fault or end == len(buffer):
            waiting = len(buffer) - at
            if waiting <= MAX_RECORD_BYTES and (more := file.read(max(_BLOCK_CHARS, waiting))):
                buffer, at = buffer[at:] + more, 0
                continue
        if fault:
            if in_array or at < len(buffer):
                yield number, _explain(fault, buffer[at:])
            return
        yield number, encoding_fault(buffer[at:end]) or value
        number, at = number + buffer.count("\n", at, end), end


def _explain(fault: Exception, rest: str) -> RecordError:
    cause = fault.msg if isinstance(fault, json.JSONDecodeError) else "too deep or too long a value"
    if not rest:
        cause = "the file ends before the array does"
    elif len(rest) > MAX_RECORD_BYTES and cause.startswith("Unterminated"):
        cause = str(too_long())
    return RecordError("invalid_json", f"not JSON ({cause}), so nothing after this was read")
