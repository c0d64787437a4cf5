"""Label events as JSON Lines, as CSV for a spreadsheet, or as a table for a terminal."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import orjson

from tidegate.emit import Event
from tidegate.events import LABELS
from tidegate.post import Post

OutputFormat = Literal["jsonl", "csv", "table"]

_COLUMNS = (
    "post_id",
    "revision",
    "author_id",
    "status",
    "label",
    *LABELS,
    "alert",
    "targets",
    "spans",
    "stage",
)
_COLUMNS_AFTER = ("model", "policy", "event_id", "scored_at")
# Where a spreadsheet splits on another separator, a formula can also start inside a cell.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")


class Writer(NamedTuple):
    header: bytes
    rows: Callable[[Sequence[tuple[Event, Post]]], bytes]


def json_lines(events: Iterable[Event]) -> bytes:
    """Not by `join`: each of orjson's results has pages to spare, so holding many costs more than making them."""
    lines = io.BytesIO()
    lines.writelines(orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE) for event in events)
    return lines.getvalue()


def _csv(results: Sequence[tuple[Event, Post]]) -> bytes:
    out = io.StringIO()
    writer = csv.writer(out)
    for event, _ in results:
        cells = event | (event["scores"] or {})
        cells["targets"] = " ".join(event["targets"])
        cells["spans"] = " ".join("{field}:{start}-{end}".format(**span) for span in event["spans"])
        cells["alert"] = str(event["alert"]).lower()
        row = (cells.get(column) for column in _COLUMNS + _COLUMNS_AFTER)
        writer.writerow(_FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell for cell in row)
    return out.getvalue().encode()


def printable(text: str, width: int) -> str:
    """One line of at most `width` characters, with nothing that a terminal would obey."""
    shown = "".join(char if char.isprintable() else " " for char in text[: width + 1])
    return shown if len(shown) <= width else shown[: width - 1] + "…"


def _table_row(post_id: str, verdict: str, hate: str, alert: str, targets: str, text: str) -> str:
    return f"{printable(post_id, 12):<12}  {verdict:<11}  {hate:>4}  {alert:<5}  {targets:<14}  {printable(text, 60)}\n"


def _table(results: Sequence[tuple[Event, Post]]) -> bytes:
    return "".join(
        _table_row(
            post.id,
            event["label"] or event["status"].removesuffix("_language"),
            f"{event['scores']['hate']:.2f}" if event["scores"] else "",
            "ALERT" * event["alert"],
            ",".join(event["targets"]),
            post.text,
        )
        for event, post in results
    ).encode()


WRITERS: dict[OutputFormat, Writer] = {
    "jsonl": Writer(b"", lambda results: json_lines(event for event, _ in results)),
    "csv": Writer(",".join(_COLUMNS + _COLUMNS_AFTER).encode() + b"\r\n", _csv),
    "table": Writer(_table_row("id", "label", "hate", "alert", "targets", "text").encode(), _table),
}
