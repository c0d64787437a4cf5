"""A recipe: everything that decides a model, apart from the data folder. Each method has its own kind."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError, field_validator, model_validator

from tidegate.errors import TidegateError, describe
from tidegate.scoring.bundle import Bundle
from tidegate.scoring.text.cleaning import Step
from tidegate.scoring.text.normalise import STEPS
from tidegate_train.corpora import OWN, TRAINABLE

Features = Literal["tfidf", "word2vec", "fasttext", "glove"]
Classifier = Literal["logistic", "bayes", "knn", "lightgbm", "xgboost"]


class Range(BaseModel, frozen=True, extra="forbid"):
    """Of whole numbers, if both ends are."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must be at most high, and above 0 where log is set")
        return self


Space = dict[str, Range | Annotated[list[Any], Field(min_length=1)]]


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
    corpora: dict[str, CorpusUse] = {}
    """`--corpus` takes their place, unless the recipe adapts a bundle."""
    undersample: bool = False
    """Trains on only as many posts of each class as the rarest has."""
    cleaning: tuple[Step, ...] = Field(STEPS, min_length=1)
    window_tokens: int = Field(64, ge=16, le=512)
    false_alarm_rate: float = Field(0.004, gt=0, lt=1)
    """The share of harmless validation posts that may pass the alert threshold."""
    length_discount: float = Field(0.35, ge=0)
    """A post's odds of harm are divided by its number of windows to this power."""
    seed: int = Field(0, ge=0, lt=2**31)
    search: Space = {}
    """What `--search` tries for each key: a list or a range. Quote a key with dots. Default: the method's own."""

    @field_validator("corpora")
    @classmethod
    def _trainable(cls, corpora: dict[str, CorpusUse]) -> dict[str, CorpusUse]:
        if unknown := corpora.keys() - {OWN, *TRAINABLE}:
            raise ValueError(f"cannot train on {', '.join(sorted(unknown))}; choose from {', '.join(TRAINABLE)}")
        return corpora

    @model_validator(mode="after")
    def _heeds_each_key(self) -> Self:
        fields = type(self).model_fields
        if idle := [key for key in self._idle_keys() if getattr(self, key) != fields[key].default]:
            raise ValueError(f"{idle[0]} would do nothing here")
        if not isinstance(self, Transformer) and set(self.corpora.values()) - {CorpusUse()}:
            raise ValueError("only a transformer takes options for a corpus")
        return self

    def _idle_keys(self) -> list[str]:
        return []

    def base(self) -> Bundle | None:
        """The bundle that it adapts."""
        return None

    def stages(self) -> list[str]:
        """The recipes that it builds on."""
        return []

    def space(self) -> Space:
        raise NotImplementedError

    def on_own(self, rows: int) -> Self:
        """With a user's corpus of this many training rows in place of the public ones."""
        return self.model_copy(update={"corpora": {OWN: CorpusUse()}})

    def changed(self, changes: dict[str, Any]) -> Self:
        """A key inside a table is written with dots, as `parameters.C`."""
        fields = self.model_dump()
        try:
            for path, value in changes.items():
                *tables, key = path.split(".")
                table = fields
                for name in tables:
                    table = table.setdefault(name, {})
                table[key] = value
            return self.model_validate(fields)
        except (ValidationError, TypeError, AttributeError) as error:
            raise TidegateError(f"{self.name} cannot take {', '.join(changes)}: {describe(error)}") from None


class Transformer(Recipe, frozen=True):
    method: Literal["transformer"] = "transformer"
    encoder: str = ""
    """A Hugging Face id or a folder."""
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
    head: Literal["pooled", "linear", "mlp", "bilstm", "cnn"] = "pooled"
    """What gives the classes."""
    epochs: PositiveInt = 2
    least_steps: int = Field(150, ge=0)
    """A small corpus of your own gets more epochs, to make up this many steps. `+epochs=` turns that off."""
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1.5e-4
    weight_decay: float = Field(0.01, ge=0)
    warm_up_share: float = Field(0.06, gt=0, lt=1)
    schedule: Literal["linear", "cosine"] = "linear"
    label_smoothing: float = Field(0, ge=0, lt=1)
    layer_decay: float = Field(1.0, gt=0, le=1)
    """Each layer learns at this share of the rate of the one above it."""
    undone_share: float = Field(0, ge=0, lt=1)
    """After training, the weights go this share of the way back, so less is forgotten (Wortsman et al. 2022)."""
    word_learning_rate: PositiveFloat | None = None
    """For the word embeddings. None keeps them as they are."""
    reversed_rows: int = Field(0, ge=0)
    """In each epoch, this many short hateful posts come in pairs: as written, and turned to say the opposite."""
    altered_share: float = Field(0, ge=0, le=1)
    """The share of training posts that are misspelt, or made to speak of another group."""
    start_from: str | None = None
    """A recipe whose trained network this one starts from, in place of `layers` of the encoder."""
    teacher: str | None = None
    """A recipe whose model labels the training posts."""
    teacher_share: float = Field(0.5, ge=0, le=1)
    """The weight of the teacher's labels against the corpora's own."""
    rude_above: float | None = Field(None, gt=0, lt=1)
    """A post known only as not hate is taught as offensive where the teacher finds that this likely, against normal.

    Such corpora push every post toward normal, insults too, so the teacher's own line is too lenient.
    """
    exit_after: PositiveInt | None = None
    """On the CPU, a window that looks plainly normal after this many layers skips the rest."""
    gate_pass_rate: float | None = Field(None, gt=0, lt=1)
    """The share of ordinary validation posts that the gate passes on. None for no gate."""

    @model_validator(mode="after")
    def _has_a_start(self) -> Self:
        if bool(self.encoder) == bool(self.adapts):
            raise ValueError("set either encoder or adapts")
        return self

    def _idle_keys(self) -> list[str]:
        return ["cleaning", "head"] if self.adapts else []

    def base(self) -> Bundle | None:
        return Bundle.open(None if self.adapts == "default" else self.adapts) if self.adapts else None

    def stages(self) -> list[str]:
        return list(filter(None, (self.start_from, self.teacher)))

    def space(self) -> Space:
        return {
            "learning_rate": Range(low=self.learning_rate / 3, high=self.learning_rate * 3, log=True),
            "batch_size": [16, 32, 64],
            "weight_decay": Range(low=0.0, high=0.3),
            "warm_up_share": Range(low=0.01, high=0.2),
        }

    def on_own(self, rows: int) -> Self:
        epochs = max(self.epochs, math.ceil(self.least_steps * self.batch_size / rows / (1 + bool(self.adapts))))
        # As much is rehearsed as is new.
        share = dict.fromkeys(["rows", "variants"], rows // (2 * len(self.corpora) or 1) + 1)
        rehearsed = {name: use.model_copy(update=share) for name, use in self.corpora.items() if self.adapts}
        own = CorpusUse(taught=not self.adapts)
        return self.model_copy(update={"epochs": epochs, "corpora": {OWN: own} | rehearsed})


class Classical(Recipe, frozen=True):
    method: Literal["classical"] = "classical"
    features: Features = "tfidf"
    classifier: Classifier = "logistic"
    parameters: dict[str, Any] = {}
    """For the classifier, by its own library's names."""
    window_tokens: int = Field(256, ge=16, le=512)
    terms: PositiveInt = 20_000
    """TF-IDF keeps this many of the commonest words and phrases."""
    phrase_words: int = Field(2, ge=1, le=3)
    dimensions: PositiveInt = 100
    """Of word vectors."""
    epochs: PositiveInt = 20
    """For word vectors."""
    selection: Literal["coral-reef", "chi-squared", "random"] | None = None
    """How TF-IDF's terms are cut down to `selected`."""
    selected: PositiveInt = 1_000
    generations: PositiveInt = 100
    """Of the coral reef."""

    def _idle_keys(self) -> list[str]:
        idle = ["dimensions", "epochs"] if self.features == "tfidf" else ["terms", "phrase_words", "selection"]
        return idle + ["selected"] * (not self.selection) + ["generations"] * (self.selection != "coral-reef")

    def space(self) -> Space:
        boosted: Space = {
            "n_estimators": Range(low=50, high=500, log=True),
            "learning_rate": Range(low=0.02, high=0.3, log=True),
            "colsample_bytree": Range(low=0.2, high=1.0),
        }
        smoothing = "alpha" if self.features == "tfidf" else "var_smoothing"
        spaces: dict[Classifier, Space] = {
            "logistic": {"C": Range(low=0.1, high=100.0, log=True), "class_weight": [None, "balanced"]},
            "bayes": {smoothing: Range(low=0.001, high=3.0, log=True)},
            "knn": {"n_neighbors": Range(low=3, high=100, log=True)},
            "lightgbm": boosted | {"num_leaves": Range(low=7, high=127, log=True)},
            "xgboost": boosted | {"max_depth": Range(low=3, high=10)},
        }
        return {f"parameters.{key}": values for key, values in spaces[self.classifier].items()}


class Sentence(Recipe, frozen=True):
    method: Literal["sentence"] = "sentence"
    encoder: str
    """A sentence-transformers model, which stays frozen: a Hugging Face id or a folder."""
    lstm_units: list[PositiveInt] = [1_500, 1_000]
    dense_units: list[PositiveInt] = [1_024, 512, 300, 256]
    dropout: float = Field(0.3, ge=0, lt=1)
    folds: int = Field(5, ge=2)
    epochs: PositiveInt = 5
    """Each fold keeps its best."""
    least_steps: int = Field(150, ge=0)
    """A small corpus of your own gets more epochs, to make up this many steps. `+epochs=` turns that off."""
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 1e-3
    weight_decay: float = Field(0.01, ge=0)

    def space(self) -> Space:
        return {"learning_rate": Range(low=1e-4, high=3e-3, log=True), "dropout": Range(low=0.0, high=0.5)}

    def on_own(self, rows: int) -> Self:
        epochs = max(self.epochs, math.ceil(self.least_steps * min(self.batch_size / rows, 1)))
        return super().on_own(rows).model_copy(update={"epochs": epochs})


METHODS: dict[str, type[Recipe]] = {"transformer": Transformer, "classical": Classical, "sentence": Sentence}
