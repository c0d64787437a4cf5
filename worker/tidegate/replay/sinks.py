"""Where a replay's labels go."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, Protocol

import orjson

from tidegate.emit import Event
from tidegate.errors import TidegateError
from tidegate.files.writers import json_lines
from tidegate.stream.publisher import Publisher


class Sink(Protocol):
    def write(self, events: Sequence[Event]) -> None: ...

    def secure(self) -> int:
        """Blocks until all that was written would outlive a crash. Returns the bytes that a file then holds."""


class Stream:
    def __init__(self, file: BinaryIO = sys.stdout.buffer) -> None:
        self._file = file

    def write(self, events: Sequence[Event]) -> None:
        self._file.write(json_lines(events))

    def secure(self) -> int:
        self._file.flush()
        return 0


class File(Stream):
    def __init__(self, file: BinaryIO, secured: int) -> None:
        """`file` is open for appending. Whatever follows the secured bytes is dropped."""
        if os.fstat(file.fileno()).st_size < secured:
            raise TidegateError(f"{file.name} is shorter than the replay left it. Start again, with --overwrite.")
        file.truncate(secured)
        super().__init__(file)

    def secure(self) -> int:
        self._file.flush()
        os.fsync(self._file.fileno())
        return os.fstat(self._file.fileno()).st_size


class Topic:
    def __init__(self, publisher: Publisher, topic: str) -> None:
        self._publisher = publisher
        self._topic = topic

    def write(self, events: Sequence[Event]) -> None:
        for event in events:
            self._publisher.send(self._topic, event["post_id"].encode(), orjson.dumps(event))

    def secure(self) -> int:
        self._publisher.flush()
        return 0


def beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)
