"""Notices a wrong `--source`, and names the one that fits."""

import logging
from collections.abc import Sequence
from typing import Any

from tidegate.errors import RecordError
from tidegate.post import Post
from tidegate.settings import SourceSettings
from tidegate.sources import DECODERS, Decoded, decode_json
from tidegate.sources.record import parse_or_none

log = logging.getLogger(__name__)

SAMPLE_RECORDS = 20
NEARLY_ALL = 0.9
_RUN_RECORDS = 50


class Watch:
    """Over an endless stream: speaks once each time that nearly all records start to be refused."""

    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self._seen = 0
        self._refused: list[bytes] = []
        self._warned = False

    def see(self, value: bytes | None, decoded: Decoded) -> None:
        self._seen += 1
        if value is not None and isinstance(decoded, RecordError):
            self._refused.append(value)
        wrong = len(self._refused) >= max(SAMPLE_RECORDS, NEARLY_ALL * self._seen)
        if wrong and not self._warned:
            log.error(advice(list(filter(None, map(parse_or_none, self._refused))), self._settings))
        if wrong or self._seen == _RUN_RECORDS:
            self._seen, self._refused, self._warned = 0, [], wrong


def advice(refused: Sequence[Any], settings: SourceSettings) -> str:
    """`refused` are parsed records of a stream in which nearly all were refused."""
    fits = []
    for source in DECODERS.keys() - {settings.source}:
        other = settings.model_copy(update={"source": source})
        results = [decode_json(record, other) for record in refused]
        sound = sum(not isinstance(result, RecordError) for result in results)
        if results and sound >= NEARLY_ALL * len(results):
            fits.append((sum(isinstance(result, Post) for result in results), sound, source))
    problem = f"Nearly all records are refused as --source {settings.source}."
    if fits:
        return f"{problem} They fit --source {max(fits)[2]}."
    if not refused:
        return f"{problem} They are not JSON, which every source is."
    return f"{problem} No source fits them: for other JSON, set --id-field and --text-field."
