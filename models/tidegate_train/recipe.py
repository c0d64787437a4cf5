"""A recipe: everything that decides a model, apart from the data folder."""

import math
import tomllib
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError, field_validator, model_validator

from tidegate.errors import TidegateError, describe
from tidegate.scoring.bundle import Bundle
from tidegate_train.corpora import ORIGINS
from tidegate_train.own import OWN

_SHIPPED = Path(__file__).parent / "recipes"
# A small corpus gets more epochs, to make up this many steps.
_LEAST_OWN_STEPS = 150


class CorpusUse(BaseModel, frozen=True, extra="forbid"):
    rows: PositiveInt | None = None
    """Drawn afresh in each epoch; None for all. More than there are repeats them."""
    hardest: int = Field(0, ge=0)
    """For unlabelled posts: this many that the teacher likes least are also in every epoch, as not hate."""
    variants: int = Field(0, ge=0)
    """In each epoch, this many new posts are made by cutting up and rewording its own, and the teacher labels them."""
    excerpts: int = Field(0, ge=0)
    """In each epoch, this many more of its posts are cut down to a few words around their rationale."""
    weight: PositiveFloat = 1.0
    own_head: bool = False
    """Gives it a training-only correction to the class head, so its idea of hate does not move the served one."""
    taught: bool = True
    """Whether the teacher's labels count on it."""


class Recipe(BaseModel, frozen=True, extra="forbid"):
    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    encoder: str = ""
    """A BERT or DistilBERT model: a Hugging Face id or a folder."""
    adapts: str | None = None
    """In place of an encoder: a bundle to start from, or `default`. It also labels the recipe's own corpora, which
    are rehearsed so that the rest is not forgotten."""
    layers: list[int] | None = None
    """Those of the encoder to keep; None for all."""
    feed_forward: PositiveInt | None = None
    """Prunes each layer's feed-forward block to this width before training."""
    heads: PositiveInt | None = None
    """Prunes each layer to this many attention heads before training."""
    reinitialised_layers: int = Field(0, ge=0)
    """This many of the top layers start from random weights."""
    window_tokens: int = Field(64, ge=16, le=512)
    epochs: PositiveInt = 2
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1.5e-4
    layer_decay: float = Field(1.0, gt=0, le=1)
    """Each layer learns at this share of the rate of the one above it."""
    word_learning_rate: PositiveFloat | None = None
    """For the word embeddings. None keeps them as they are."""
    reversed_rows: int = Field(0, ge=0)
    """In each epoch, this many short hateful posts come in pairs: as written, and turned to say the opposite."""
    altered_share: float = Field(0, ge=0, le=1)
    """The share of training posts that are misspelt, or made to speak of another group."""
    start_from: str | None = None
    """A recipe whose trained network this one starts from, in place of `layers` of the encoder."""
    teacher: str | None = None
    """A recipe with the same tokenizer, whose model labels the training posts."""
    teacher_share: float = Field(0.5, ge=0, le=1)
    """The weight of the teacher's labels against the corpora's own."""
    rude_above: float | None = Field(None, gt=0, lt=1)
    """A post known only as not hate is taught as offensive where the teacher finds that this likely, against normal.

    Such corpora push every post toward normal, insults too, so the teacher's own line is too lenient.
    """
    gate_pass_rate: float | None = Field(None, gt=0, lt=1)
    """The share of ordinary validation posts that the gate passes on. None for no gate."""
    false_alarm_rate: float = Field(0.004, gt=0, lt=1)
    """The share of each ordinary corpus's validation posts that may pass the alert threshold."""
    length_discount: float = Field(0.35, ge=0)
    """A post's odds of harm are divided by its number of windows to this power."""
    seed: int = 0
    corpora: dict[str, CorpusUse] = {}
    """`--corpus` takes their place, unless the recipe adapts a bundle."""

    @field_validator("corpora")
    @classmethod
    def _trainable(cls, corpora: dict[str, CorpusUse]) -> dict[str, CorpusUse]:
        allowed = [name for name, origin in ORIGINS.items() if not origin.test_only]
        if unknown := corpora.keys() - allowed:
            raise ValueError(f"cannot train on {', '.join(sorted(unknown))}; choose from {', '.join(allowed)}")
        return corpora

    @model_validator(mode="after")
    def _has_a_start(self) -> Self:
        if bool(self.encoder) == bool(self.adapts):
            raise ValueError("set either encoder or adapts")
        return self

    def base(self) -> Bundle | None:
        return Bundle.open(None if self.adapts == "default" else self.adapts) if self.adapts else None

    def on_own(self, rows: int) -> Self:
        """With a user's corpus of this many training rows in place of the public ones."""
        epochs = max(self.epochs, math.ceil(_LEAST_OWN_STEPS * self.batch_size / rows / (1 + bool(self.adapts))))
        # As much is rehearsed as is new.
        share = dict.fromkeys(["rows", "variants"], rows // (2 * len(self.corpora) or 1) + 1)
        rehearsed = {name: use.model_copy(update=share) for name, use in self.corpora.items() if self.adapts}
        own = CorpusUse(taught=not self.adapts)
        return self.model_copy(update={"epochs": epochs, "corpora": {OWN: own} | rehearsed})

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
