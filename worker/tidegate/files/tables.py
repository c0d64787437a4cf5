"""CSV and TSV as spreadsheets save them: any usual separator, title rows, empty rows, any letter case."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from tidegate.errors import RecordError, TidegateError
from tidegate.events import MAX_RECORD_BYTES
from tidegate.files.lines import Line, Row
from tidegate.settings import FileSettings
from tidegate.sources.record import invalid

csv.field_size_limit(MAX_RECORD_BYTES)

_HEADER_LINES = 30
_NO_SEPARATOR = "\x1f"
# The first name of each is the plain post's own, and wins. Two of the others are ambiguous.
_OBVIOUS = {
    "text": "text body comment commenttext content fulltext message messagetext post posttext tweet tweettext",
    "id": "id commentid idstr messageid postid tweetid",
    "author_id": "authorid userid",
    "revision": "revision",
    "deleted": "deleted",
    "reply_to": "replyto",
    "created_at": "createdat",
}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")


class _Header(NamedTuple):
    lines: int
    separator: str
    cells: list[str]


def read(lines: Iterator[Line], usual_separator: str, settings: FileSettings, label: str | None) -> Iterator[Row]:
    head = list(islice(lines, _HEADER_LINES))
    if not any(isinstance(line, RecordError) or line.strip() for _, line in head):
        return
    header = _find_header(head, usual_separator, settings.text_column)
    chosen = {"text": settings.text_column, "id": settings.id_column}
    fields = [field for field in _OBVIOUS if not (label and field == "id")]
    columns = {field: at for field in fields if (at := _column(header.cells, field, chosen.get(field))) is not None}
    if label and (at := _column(header.cells, "label", label)) is not None:
        columns[label] = at
    for number, cells in _split(chain(head[header.lines :], lines), header.separator, len(header.cells)):
        if isinstance(cells, RecordError):
            yield number, cells
        elif any(map(str.strip, cells)) and cells != header.cells:
            yield number, _record(number, cells, columns, len(header.cells))


def _record(number: int, cells: list[str], columns: dict[str, int], width: int) -> object:
    if any(map(str.strip, cells[width:])) or len(cells) <= columns["text"]:
        return invalid(f"the row has {len(cells)} cells and the header {width}; quote text that holds the separator")
    found = {field: cells[at].strip() for field, at in columns.items() if at < len(cells)}
    if _ROUNDED.fullmatch(found.get("id", "")):
        return invalid(f"a spreadsheet rounded the id to {found['id']}; format that column as text")
    record: dict[str, object] = {
        "id": None if "id" in columns else str(number),
        **found,
        "text": cells[columns["text"]],
    }
    if "deleted" in found:
        record["deleted"] = _TRUTHS.get(found["deleted"].lower(), found["deleted"])
    return record


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _find_header(head: Sequence[Line], usual_separator: str, text_column: str | None) -> _Header:
    """The first line that names a text column. One that is a single word may be a title, so it comes last."""
    wanted = [_key(text_column)] if text_column else _OBVIOUS["text"].split()
    single: list[_Header] = []
    widths_above: set[tuple[str, int]] = set()
    for index, (_, line) in enumerate(head):
        text = line if isinstance(line, str) else ""
        separators = (usual_separator, ",", ";", "\t", "|")
        readings = {each: next(csv.reader([text], delimiter=each, skipinitialspace=True)) for each in separators}
        # Below a line that may be the header, "comment" is as likely to be a value as a name.
        doubtful = not text_column and any((each, len(cells)) in widths_above for each, cells in readings.items())
        for separator, cells in readings.items():
            keys = [key for key in map(_key, cells) if key]
            header = _Header(index + 1, separator if len(cells) > 1 else _NO_SEPARATOR, cells)
            if len(keys) > 1:
                widths_above.add((separator, len(cells)))
            if not any(key in wanted for key in keys):
                continue
            if len(keys) == 1 and not doubtful:
                single.append(header)
            elif not (doubtful or single) or any(key in _OBVIOUS["id"].split() for key in keys):
                return header
    if single:
        return max(single, key=lambda header: (-header.lines, len(header.cells)))
    for number, line in head:
        if isinstance(line, RecordError):
            raise TidegateError(f"No header was found, and line {number} is {line}.")
    hint = f"No column is headed {text_column}" if text_column else "No header names a text column"
    raise TidegateError(
        f"{hint} in the first {_HEADER_LINES} lines. Set --text-column, or --format text for bare lines."
    )


def _column(cells: list[str], field: str, chosen: str | None) -> int | None:
    keys, names = [_key(cell) for cell in cells], _OBVIOUS.get(field, field).split()
    wanted = [_key(chosen)] if chosen else names[:1] if names[0] in keys else names
    matches = [at for at, key in enumerate(keys) if key in wanted]
    if len(matches) > 1 and field in ("text", "id", "label"):
        rivals = " and ".join(cells[at] for at in matches)
        raise TidegateError(f"Both {rivals} could be the {field} column. Set --{field}-column, or rename one.")
    if chosen and not matches:
        raise TidegateError(f"No column is headed {chosen}. The headers are: {', '.join(cells)}.")
    return matches[0] if matches else None


def _split(lines: Iterator[Line], separator: str, width: int) -> Iterator[tuple[int, list[str] | RecordError]]:
    """A quote that never closes costs one row: the lines that it swallowed are read again."""
    again: deque[Line] = deque()
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        while entry := again.popleft() if again else next(lines, None):
            taken.append(entry)
            yield entry[1] if isinstance(entry[1], str) else "\n"

    reader = csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True)
    while True:
        taken.clear()
        joined = False
        try:
            cells = next(reader, None)
            # Either two stray quotes have joined whole rows, or one text looks just like rows.
            if (
                joined := separator == "\t"
                and len(taken) > 1
                and {str(line).count("\t") for _, line in taken} == {width - 1}
            ):
                raise csv.Error
        except csv.Error:
            number, line = taken[0]
            again.extendleft(reversed(taken[1:]))
            reader = csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True)
            # Tab-separated and one-column files are often written with no quoting at all.
            unquoted = separator in ("\t", _NO_SEPARATOR) and not joined
            yield (
                number,
                str(line).rstrip("\n").split(separator) if unquoted else invalid("a quote is left open or stray"),
            )
            continue
        if cells is None:
            return
        yield taken[0][0], next((line for _, line in taken if isinstance(line, RecordError)), cells)
