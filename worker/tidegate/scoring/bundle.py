"""A bundle: a folder that holds one model, checked against its manifest before use."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from tidegate.errors import BundleError, describe
from tidegate.events import LABELS, TARGETS, Label, Probability, Target
from tidegate.scoring.text import normalise
from tidegate.scoring.text.cleaning import Step

# A bundle claims the oldest format that holds it. The second adds `cleaning`.
FORMAT_VERSION = 2
DEFAULT = Path(__file__).parent.parent / "default_model"
MANIFEST, TOKENIZER, LEXICON, REWRITES, WEIGHTS, GATE = (
    "manifest.json",
    "tokenizer.json",
    "words.tsv",
    "rewrites.json",
    "weights.bin",
    "gate.npz",
)

Precision = Literal["int8", "fp16", "fp32"]


def graph_file(precision: Precision) -> str:
    """Each graph is small, and refers to the one copy of the weights."""
    return f"{precision}.onnx"


class Thresholds(BaseModel, frozen=True):
    alert: Probability
    target: Probability = 0.5
    rationale: Probability = 0.5
    gate: Probability | None = None
    """The gate clears a window whose risk is below this. None where the bundle has no gate."""
    length_discount: float = Field(0, ge=0)
    """Each window is a chance to err, so a post's odds of harm are divided by its windows to this power."""


class Manifest(BaseModel, frozen=True):
    format_version: int = 1
    name: str
    labels: tuple[Label, ...] = LABELS
    targets: tuple[Target, ...] = TARGETS
    languages: tuple[str, ...] = ("en",)
    normaliser_version: int = normalise.VERSION
    """0 where the model reads text as it is written."""
    cleaning: tuple[Step, ...] = normalise.STEPS
    cpu_only: bool = False
    explains: bool = True
    """False where it has learnt no targets or rationales. Its hate then has the target `other`, and no spans."""
    window_tokens: int = Field(ge=16)
    thresholds: Thresholds
    checksums: dict[str, str]
    recipe: dict[str, Any] = {}
    corpora: dict[str, Any] = {}
    scores: dict[str, Any] = {}


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @property
    def id(self) -> str:
        """Changes with whatever changes a verdict, and not with the manifest's notes."""
        behaviour = self.manifest.model_dump(exclude={"name", "recipe", "corpora", "scores"}, exclude_defaults=True)
        digest = hashlib.sha256(json.dumps(behaviour, sort_keys=True).encode()).hexdigest()
        return f"{self.manifest.name}@{digest[:8]}"

    @classmethod
    def open(cls, model: str | Path | None = None) -> "Bundle":
        """Raises `BundleError`, naming the file, unless the bundle is whole and this release can read it."""
        folder = DEFAULT if model is None else _locate(str(model))
        manifest = _read_manifest(folder / MANIFEST)
        needed = {TOKENIZER, LEXICON, WEIGHTS} | ({GATE} if manifest.thresholds.gate is not None else set())
        needed |= set() if normalise.is_default(manifest.cleaning) else {REWRITES}
        for name in sorted(needed | manifest.checksums.keys()):
            if not (folder / name).is_file() or checksum(folder / name) != manifest.checksums.get(name):
                raise BundleError(f"{folder / name} is missing or damaged. Copy the bundle again.")
        return cls(folder, manifest)

    @classmethod
    def write(cls, folder: Path, manifest: Manifest) -> "Bundle":
        (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", "utf-8")
        return cls.open(folder)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _locate(model: str) -> Path:
    path = Path(model).expanduser()
    if path.exists() or path.parent.exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", model):
        return path
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        hf_hub_download(model, MANIFEST)
        return Path(snapshot_download(model))
    except (OSError, ValueError) as error:
        raise BundleError(f"{model} is neither a folder nor a bundle on the Hub ({type(error).__name__}).") from None


def _read_manifest(path: Path) -> Manifest:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION or fields["normaliser_version"] > normalise.VERSION:
            raise BundleError(f"{path.parent} was made by a newer Tidegate. Upgrade to use it.")
        manifest = Manifest.model_validate(fields)
    except (FileNotFoundError, NotADirectoryError):
        raise BundleError(f"{path.parent} is not a bundle: it has no {MANIFEST}. Check --model.") from None
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise BundleError(f"{path} is damaged: {describe(error)}") from None
    if (manifest.labels, manifest.targets) != (LABELS, TARGETS):
        raise BundleError(f"{path} must list the labels {', '.join(LABELS)} and the targets {', '.join(TARGETS)}.")
    return manifest
