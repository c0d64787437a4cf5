"""A recipe: everything that decides a model, apart from the data folder."""

import tomllib
from pathlib import Path

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError, field_validator

from tidegate.errors import TidegateError, describe
from tidegate_train.corpora import ORIGINS

_SHIPPED = Path(__file__).parent / "recipes"


class CorpusUse(BaseModel, frozen=True, extra="forbid"):
    rows: PositiveInt | None = None
    """Drawn afresh in each epoch; None for all. More than there are repeats them."""
    hardest: int = Field(0, ge=0)
    """For unlabelled posts: this many that the teacher likes least are also in every epoch, as not hate."""
    weight: PositiveFloat = 1.0
    own_head: bool = False
    """Gives it a training-only correction to the class head, so its idea of hate does not move the served one."""
    taught: bool = True
    """Whether the teacher's labels count on it."""


class Recipe(BaseModel, frozen=True, extra="forbid"):
    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    encoder: str
    """A BERT or DistilBERT model: a Hugging Face id or a folder."""
    layers: list[int] | None = None
    """Those of the encoder to keep; None for all."""
    feed_forward: PositiveInt | None = None
    """Prunes each layer's feed-forward block to this width before training."""
    reinitialised_layers: int = Field(0, ge=0)
    """This many of the top layers start from random weights."""
    window_tokens: int = Field(64, ge=16, le=512)
    epochs: PositiveInt = 2
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1.5e-4
    layer_decay: float = Field(1.0, gt=0, le=1)
    """Each layer learns at this share of the rate of the one above it."""
    altered_share: float = Field(0, ge=0, le=1)
    """The share of training posts that are misspelt, or made to speak of another group."""
    start_from: str | None = None
    """A recipe whose trained network this one starts from, in place of `layers` of the encoder."""
    teacher: str | None = None
    """A recipe with the same tokenizer, whose model labels the training posts."""
    teacher_share: float = Field(0.5, ge=0, le=1)
    """The weight of the teacher's labels against the corpora's own."""
    gate_pass_rate: float | None = Field(None, gt=0, lt=1)
    """The share of ordinary validation posts that the gate passes on. None for no gate."""
    false_alarm_rate: float = Field(0.004, gt=0, lt=1)
    """The share of each ordinary corpus's validation posts that may pass the alert threshold."""
    length_discount: float = Field(0.35, ge=0)
    """A post's odds of harm are divided by its number of windows to this power."""
    seed: int = 0
    corpora: dict[str, CorpusUse] = Field(min_length=1)

    @field_validator("corpora")
    @classmethod
    def _trainable(cls, corpora: dict[str, CorpusUse]) -> dict[str, CorpusUse]:
        allowed = [name for name, origin in ORIGINS.items() if not origin.test_only]
        if unknown := corpora.keys() - allowed:
            raise ValueError(f"cannot train on {', '.join(sorted(unknown))}; choose from {', '.join(allowed)}")
        return corpora

    @classmethod
    def load(cls, name_or_file: str) -> "Recipe":
        shipped = {path.stem: path for path in _SHIPPED.glob("*.toml")}
        path = shipped.get(name_or_file, Path(name_or_file))
        if not path.is_file():
            raise TidegateError(f"No recipe {name_or_file}. Give a TOML file or one of: {', '.join(sorted(shipped))}.")
        try:
            return cls.model_validate({"name": path.stem} | tomllib.loads(path.read_text("utf-8-sig")))
        except (ValidationError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise TidegateError(f"{path}: {describe(error)}") from None
