"""A command's input file, with a progress bar and a count of how its rows ended."""

import io
import logging
import os
import stat
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, cast

import typer
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from tidegate.errors import RecordError
from tidegate.files import Entry, read_entries
from tidegate.settings import Settings
from tidegate.sources import Skip

log = logging.getLogger(__name__)

InputFile = Annotated[
    Path | None,
    typer.Argument(help="JSON Lines, a JSON array, CSV, TSV or text lines; - for stdin.", show_default=False),
]
LabelColumn = Annotated[str, typer.Option(help="The column or field of FILE that holds the label.")]
LabelNames = Annotated[str, typer.Option(help="What its other label names mean, such as 0=normal,1=hate.")]

_ROWS_PER_UPDATE = 256


class Input:
    def __init__(self, file: Path | None, settings: Settings) -> None:
        piped = file is None or str(file) == "-"
        self._name = "stdin" if piped else str(file)
        self._file = cast(io.BufferedReader, sys.stdin.buffer) if piped else Path(self._name).open("rb")  # noqa: SIM115
        self._settings = settings
        self._counts: Counter[str] = Counter()

    @contextmanager
    def entries(self, *, progress: bool = True) -> Iterator[Iterator[Entry]]:
        status, console = os.fstat(self._file.fileno()), Console(stderr=True)
        shown = progress and console.is_terminal and stat.S_ISREG(status.st_mode)
        with Progress(console=console, transient=True, disable=not shown, redirect_stdout=False) as bar:
            task = bar.add_task(escape(self._name), total=status.st_size)

            def tracked() -> Iterator[Entry]:
                for count, entry in enumerate(read_entries(self._file, self._name, self._settings)):
                    if shown and count % _ROWS_PER_UPDATE == 0:
                        bar.update(task, completed=self._file.tell())
                    yield entry

            yield tracked()

    def note(self, entry: Entry, ending: object) -> bool:
        """Whether the row goes on as a post. A bad one is named by its line."""
        kind = "bad" if isinstance(ending, RecordError) else "skipped" if isinstance(ending, Skip) else "posts"
        self._counts[kind] += 1
        if kind == "bad":
            log.error("%s line %d: %s", self._name, entry.line, ending)
        return kind == "posts"

    def finish(self, verb: str) -> None:
        """Exits with 1 if any row was bad."""
        counts = self._counts
        log.info(
            "Posts %s: %d. Other records: %d. Bad rows: %d.",
            verb,
            counts["posts"],
            counts["skipped"],
            counts["bad"],
        )
        if counts["bad"]:
            raise typer.Exit(1)
