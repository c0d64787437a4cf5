"""Posts scored as they are served, each set once."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from tidegate.errors import TidegateError
from tidegate.events import LABELS
from tidegate.post import Verdict
from tidegate.scoring.bundle import Bundle
from tidegate.scoring.devices import open_runtime
from tidegate.scoring.moderator import Moderator
from tidegate.scoring.runtime import CPU, Runtime
from tidegate.settings import Settings
from tidegate_train import corpora
from tidegate_train.corpora.example import Example
from tidegate_train.evaluation.measures import Array

log = logging.getLogger(__name__)

Path = Literal["served", "no gate", "fp32"]
NORMAL, OFFENSIVE, HATE = range(len(LABELS))
_LABELLED = (
    "hatexplain",
    "dynahate",
    "davidson",
    "measuring_hate_speech",
    "edos",
    "implicit_hate",
    "hatemoji",
)


@dataclass(frozen=True)
class Scored:
    """A post that was not judged counts as normal, so hate that is called foreign is a miss."""

    examples: Sequence[Example]
    verdicts: Sequence[Verdict]

    @cached_property
    def scores(self) -> Array:
        rows = [list(verdict.scores.values()) if verdict.scores else [1, 0, 0] for verdict in self.verdicts]
        return np.array(rows, float).reshape(-1, len(LABELS))

    @property
    def said(self) -> Array:
        return np.array([LABELS.index(verdict.label or "normal") for verdict in self.verdicts])

    @property
    def alerts(self) -> Array:
        return np.array([verdict.alert for verdict in self.verdicts], bool)

    @property
    def hateful(self) -> Array:
        return np.array([example.gold == "hate" for example in self.examples], bool)

    def where(self, community: str) -> Array:
        return np.array([community in example.communities for example in self.examples], bool)

    @property
    def communities(self) -> list[str]:
        return sorted({name for example in self.examples for name in example.communities})


class Bench:
    def __init__(self, settings: Settings, split: str = "test") -> None:
        self.bundle = Bundle.open(settings.model)
        self.data = settings.data
        self.split = split
        self.moderator = Moderator.from_settings(settings)
        self._ungated = settings.model_copy(update={"gate": False})
        self._moderators: dict[Path, Moderator] = {"served": self.moderator}
        self._examples: dict[str, list[Example]] = {}
        self._scored: dict[tuple[str, Path], Scored] = {}

    def add(self, name: str, examples: list[Example]) -> None:
        self._examples[name] = examples

    def corpus(self, name: str, path: Path = "served") -> Scored:
        if (name, path) not in self._scored:
            examples = self._load(name)
            log.info("Scoring %d posts of %s (%s)", len(examples), name, path)
            self._scored[name, path] = self.score(examples, path)
        return self._scored[name, path]

    def score(self, examples: Sequence[Example], path: Path = "served") -> Scored:
        if path not in self._moderators:
            exact = replace(CPU, precision="fp32")
            runtime = Runtime(self.bundle, exact) if path == "fp32" else open_runtime(self.bundle, "cpu")
            self._moderators[path] = Moderator(self.bundle, runtime, self._ungated)
        return Scored(examples, self._moderators[path].moderate(example.text for example in examples))

    def labelled(self) -> list[str]:
        """The corpora with hate labels that the data folder has for this split."""
        names = [*_LABELLED, "hatecheck"] if self.split == "test" else _LABELLED
        return [name for name in names if corpora.is_present(name, self.data)] or [_LABELLED[0]]

    def ordinary(self) -> Scored:
        """The everyday stream without its share of HateXplain."""
        stream = self.corpus("everyday")
        kept = [at for at, example in enumerate(stream.examples) if "hatexplain" not in example.communities]
        return Scored([stream.examples[at] for at in kept], [stream.verdicts[at] for at in kept])

    def _load(self, name: str) -> list[Example]:
        if name in self._examples:
            return self._examples[name]
        if name == "everyday" and self.split == "validation":
            parts = ((part, self._load(part)) for part in corpora.ORDINARY)
            return [replace(example, communities=frozenset([part])) for part, examples in parts for example in examples]
        examples = [example for example in corpora.load(name, self.data) if example.split == self.split]
        if not examples:
            raise TidegateError(f"{name} has no {self.split} split.")
        self._examples[name] = examples
        return examples
