"""One labelled post, in terms that every corpus can be put in."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Split = Literal["train", "validation", "test"]


class Votes(NamedTuple):
    """Weight on each set of classes. A corpus that says only "not hate" leaves the rest open."""

    normal: float = 0
    offensive: float = 0
    hate: float = 0
    not_hate: float = 0
    not_normal: float = 0


@dataclass(frozen=True, slots=True)
class Example:
    text: str
    split: Split
    votes: Votes
    gold: str | None = None
    """The corpus's own verdict, for evaluation: a label, or `not_hate`."""
    targets: frozenset[str] | None = None
    """None where the corpus does not say."""
    communities: frozenset[str] = frozenset()
    """The corpus's own finer names for who is spoken of."""
    rationale: tuple[tuple[int, int], ...] | None = None
    """Character ranges of `text`; None where the corpus does not say."""
