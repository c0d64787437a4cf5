"""Notices a wrong `--source`, and names the one that fits."""

from collections.abc import Sequence
from typing import Any

from tidegate.errors import RecordError
from tidegate.post import Post
from tidegate.settings import SourceSettings
from tidegate.sources import DECODERS, decode_json

SAMPLE_RECORDS = 20
NEARLY_ALL = 0.9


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
    return f"{problem} No source fits them: for other JSON, set --id-field and --text-field."
