"""A recipe: everything that decides a model, apart from the data folder."""

import hashlib
import tomllib
from pathlib import Path

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError, field_validator

from tidegate.errors import TidegateError, describe
from tidegate_train.corpora import ORIGINS

_SHIPPED = Path(__file__).parent / "recipes"


class CorpusUse(BaseModel, frozen=True, extra="forbid"):
    rows: PositiveInt | None = None
    """Drawn afresh in each epoch; None for all. More than there are repeats them."""
    weight: PositiveFloat = 1.0
    own_head: bool = False


class Recipe(BaseModel, frozen=True, extra="forbid"):
    name: str
    encoder: str
    """A BERT or DistilBERT model: a Hugging Face id or a folder."""
    layers: list[int] | None = None
    """Those of the encoder to keep; None for all."""
    window_tokens: int = Field(64, ge=16, le=512)
    epochs: PositiveInt = 2
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1.5e-4
    layer_decay: float = Field(1.0, gt=0, le=1)
    """Each layer learns at this share of the rate of the one above it."""
    altered_share: float = Field(0, ge=0, le=1)
    """The share of training posts that are misspelt, or made to speak of another group."""
    start_from: str | None = None
    """A recipe of the same shape, whose trained weights this one starts from."""
    teacher: str | None = None
    """A recipe with the same tokenizer, whose model labels the training posts."""
    teacher_share: float = Field(0.5, ge=0, le=1)
    """The weight of the teacher's labels against the corpora's own."""
    gate_pass_rate: float | None = Field(None, gt=0, lt=1)
    """The share of ordinary validation posts that the gate passes on. None for no gate."""
    false_alarm_rate: float = Field(0.004, gt=0, lt=1)
    """The share of each ordinary corpus's validation posts that may pass the alert threshold."""
    seed: int = 0
    corpora: dict[str, CorpusUse] = Field(min_length=1)

    @field_validator("corpora")
    @classmethod
    def _trainable(cls, corpora: dict[str, CorpusUse]) -> dict[str, CorpusUse]:
        allowed = [name for name in ORIGINS if name not in ("everyday", "hatecheck")]
        if unknown := corpora.keys() - allowed:
            raise ValueError(
                f"cannot train on {', '.join(sorted(unknown))}; choose from {', '.join(allowed)}"
            )
        return corpora

    @classmethod
    def load(cls, name_or_file: str) -> "Recipe":
        shipped = {path.stem: path for path in _SHIPPED.glob("*.toml")}
        path = shipped.get(name_or_file, Path(name_or_file))
        if not path.is_file():
            raise TidegateError(
                f"No recipe {name_or_file}. Give a TOML file or one of: {', '.join(sorted(shipped))}."
            )
        try:
            return cls.model_validate({"name": path.stem} | tomllib.loads(path.read_text("utf-8-sig")))
        except (ValidationError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise TidegateError(f"{path}: {describe(error)}") from None

    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:12]
