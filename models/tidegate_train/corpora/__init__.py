"""The public corpora: where each comes from, and how it is read from a data folder."""

import hashlib
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import BaseModel

from tidegate.errors import TidegateError
from tidegate_train.corpora import hatexplain, readers, studies
from tidegate_train.corpora.example import Example

OWN = "own"
ORDINARY = ("tweeteval", "goemotions")
_PACKAGE = Path(__file__).parent.parent
READERS: dict[str, Callable[..., Iterator[Example]]] = {
    "hatexplain": hatexplain.read,
    "davidson": readers.davidson,
    "dynahate": readers.dynahate,
    "measuring_hate_speech": readers.measuring_hate_speech,
    "edos": readers.edos,
    "implicit_hate": readers.implicit_hate,
    "hatemoji": readers.hatemoji,
    "toxic_spans": readers.toxic_spans,
    "tweeteval": readers.ordinary,
    "goemotions": readers.ordinary,
    "everyday": readers.everyday,
    "hatecheck": readers.hatecheck,
    "olid": studies.olid,
    "hasoc": studies.hasoc,
    "waseem": studies.waseem,
    "waseem_kinds": studies.waseem_kinds,
    "written": readers.written,
    "written_stance": readers.written,
    "written_topics": readers.written,
    "written_rudeness": readers.written,
}


class Origin(BaseModel, frozen=True, extra="forbid"):
    makers: str
    licence: str
    address: str
    test_only: bool = False
    study_only: bool = False
    """It states no licence, so it is for comparing methods, and never in the shipped model."""
    files: dict[str, str] = {}
    """Path in the data folder, to its SHA-256."""
    shipped: str | None = None
    """Its file among those that ship with the trainer."""


ORIGINS = {
    name: Origin(**origin)
    for name, origin in tomllib.loads((_PACKAGE / "corpora" / "origins.toml").read_text("utf-8")).items()
}
TRAINABLE = [name for name, origin in ORIGINS.items() if not origin.test_only]


def paths(name: str, data: Path) -> list[Path]:
    origin = ORIGINS[name]
    if origin.shipped:
        return [_PACKAGE / "written" / origin.shipped]
    for file in origin.files:
        if not (data / file).is_file():
            raise TidegateError(f"{data / file} is missing. Get it from {origin.address}, or set --data.")
    return [data / file for file in origin.files]


def is_present(name: str, data: Path) -> bool:
    return all((data / file).is_file() for file in ORIGINS[name].files)


def load(name: str, data: Path) -> list[Example]:
    return list(READERS[name](*paths(name, data)))


def altered_files(name: str, data: Path) -> list[Path]:
    """The files that differ from those that the shipped model was trained on."""
    checksums = {data / file: checksum for file, checksum in ORIGINS[name].files.items()}
    return [path for path, checksum in checksums.items() if hashlib.sha256(path.read_bytes()).hexdigest() != checksum]
