"""People's files as a stream of posts. Memory does not grow with the file."""

import codecs
import io
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tidegate.errors import RecordError, TidegateError
from tidegate.files import json_formats, tables
from tidegate.files.lines import Row, numbered_lines
from tidegate.settings import Settings, SourceSettings
from tidegate.sources import Decoded, decode_json, mismatch

log = logging.getLogger(__name__)

_FORMATS = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".txt": "text",
}
_JSON = ("json", "jsonl")
_NOT_TEXT = {b"PK\3\4": "a workbook or a zip file", b"\x1f\x8b\x08": "compressed", b"PAR1": "a Parquet file"}


class Entry(NamedTuple):
    line: int
    record: Any
    """As JSON, for publishing."""
    decoded: Decoded


def read_entries(file: io.BufferedReader, name: str, settings: Settings, label: str | None = None) -> Iterator[Entry]:
    """A bad row is an entry with its error. A file that cannot be read at all raises `TidegateError`.

    In a labelled file, `label` names the column or field to keep in each record, and posts need no id.
    """
    kind = settings.format or _FORMATS.get(Path(name).suffix.lower(), "json")
    if label and kind == "text":
        kind = "tsv"  # Bare lines hold no label, and Excel saves its tables as .txt.
    if kind not in _JSON and settings.source != "plain":
        raise TidegateError(
            f"--source {settings.source} reads JSON, and {name} is {kind}. Set --format jsonl if it is JSON."
        )
    shape = settings if kind in _JSON else SourceSettings()
    refused: list[Any] = []
    rows = bad = 0
    for line, record in _rows(_as_text(file, name, settings.encoding), kind, settings, label):
        if label and isinstance(record, dict):
            record.setdefault(shape.id_field, line)
        decoded = record if isinstance(record, RecordError) else decode_json(record, shape)
        yield Entry(line, record, decoded)
        rows += 1
        if isinstance(decoded, RecordError):
            bad += 1
            if decoded is not record and len(refused) < mismatch.SAMPLE_RECORDS:
                refused.append(record)
    if shape is settings and rows and bad >= mismatch.NEARLY_ALL * rows:
        log.error(mismatch.advice(refused, shape) if refused else "If it is not JSON, set --format csv, tsv or text.")


def _as_text(file: io.BufferedReader, name: str, encoding: str | None) -> io.TextIOWrapper:
    head = file.peek(4)[:4]
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise TidegateError(f"{name} is {what}. Save or unpack it as CSV or JSON Lines.")
    try:
        codec = codecs.lookup(encoding or json.detect_encoding(head)).name
        return io.TextIOWrapper(file, "utf-8-sig" if codec == "utf-8" else codec, errors="surrogateescape")
    except LookupError:
        raise TidegateError(f"--encoding {encoding} is not known. Try utf-8, cp1252 or utf-16.") from None


def _rows(text: io.TextIOWrapper, kind: str, settings: Settings, label: str | None) -> Iterator[Row]:
    try:
        if kind in _JSON:
            yield from json_formats.read(text)
        elif kind == "text":
            for number, line in numbered_lines(text):
                if isinstance(line, RecordError):
                    yield number, line
                elif line.strip():
                    yield number, {"id": str(number), "text": line.rstrip("\n")}
        else:
            yield from tables.read(numbered_lines(text), "\t" if kind == "tsv" else ",", settings, label)
    except UnicodeError:
        raise TidegateError(f"The input is not valid {text.encoding}. Set --encoding.") from None
