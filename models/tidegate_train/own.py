"""A user's labelled posts as a corpus: duplicates merged, then split, and only then resampled."""

import logging
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from tidegate.errors import TidegateError
from tidegate.scoring.bundle import Bundle
from tidegate.scoring.reader import Reader
from tidegate_train.corpora.example import Example, Votes
from tidegate_train.corpora.readers import NOT_HATE

log = logging.getLogger(__name__)

MIN_POSTS_A_CLASS = 10
# A rare class is repeated until it has this share of the commonest one's rows.
_LEAST_SHARE = 1 / 3


def corpus(labelled: Iterable[tuple[str, str]], seed: int, held_out: float = 0.15) -> list[Example]:
    """From texts and their labels. Texts that differ only in case, punctuation, links or disguise are one post.

    `held_out` is the share for validation, and as much again is for the test.
    """
    normalise, copies = Reader(Bundle.open()).normaliser, defaultdict(list)
    for text, label in labelled:
        if words := " ".join(re.findall(r"\w+", normalise(text))):
            copies[words].append((text, label))
    if not copies:
        raise TidegateError("No labelled post has any words. Check --text-column.")
    three_classes = any(label == "offensive" for alike in copies.values() for _, label in alike)
    by_class = defaultdict(list)
    for _, alike in sorted(copies.items()):
        example = _merged(alike, three_classes)
        by_class[str(example.gold)].append(example)
    counts = ", ".join(f"{label}: {len(examples)}" for label, examples in sorted(by_class.items()))
    if len(by_class) < 2 or min(map(len, by_class.values())) < MIN_POSTS_A_CLASS:
        raise TidegateError(
            f"Training needs two classes or more, and {MIN_POSTS_A_CLASS} distinct posts of each ({counts})."
        )
    log.info("Distinct posts: %s. Duplicates merged: %d.", counts, sum(map(len, copies.values())) - len(copies))
    chance, examples = random.Random(seed), []
    for _, posts in sorted(by_class.items()):
        chance.shuffle(posts)
        held = round(held_out * len(posts))
        for at, example in enumerate(posts):
            examples.append(replace(example, split="test" if at < held else "validation" if at < 2 * held else "train"))
    return examples + _repeats([example for example in examples if example.split == "train"], chance)


def _merged(copies: list[tuple[str, str]], three_classes: bool) -> Example:
    """Copies vote. In a file with no `offensive`, a `normal` post may be rude."""
    labels = Counter("not_hate" if label == "normal" and not three_classes else label for _, label in copies)
    ballots = [NOT_HATE if label == "not_hate" else Votes(**{label: 1}) for label in labels.elements()]
    votes = Votes(*(sum(column) / len(ballots) for column in zip(*ballots, strict=True)))
    return Example(copies[0][0], "train", votes, labels.most_common(1)[0][0])


def _repeats(train: list[Example], chance: random.Random) -> list[Example]:
    counts = Counter(example.gold for example in train)
    wanted = int(_LEAST_SHARE * max(counts.values()))
    return [
        example
        for label, count in counts.items()
        for example in chance.choices([each for each in train if each.gold == label], k=max(0, wanted - count))
    ]
