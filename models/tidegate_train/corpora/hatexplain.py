"""HateXplain: three classes, target communities and word rationales from three annotators."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tidegate_train.corpora.example import Example, Split, Votes

_LABELS = {"normal": "normal", "offensive": "offensive", "hatespeech": "hate"}
_SPLITS: dict[str, Split] = {"train": "train", "val": "validation", "test": "test"}
_COMMUNITIES = {
    "race": "African Arab Asian Caucasian Hispanic Indian Indigenous Minority",
    "religion": "Buddhism Christian Hindu Islam Jewish Nonreligious",
    "gender": "Men Women",
    "sexuality": "Asexual Bisexual Heterosexual Homosexual",
    "origin": "Refugee",
    "disability": "Disability",
}
_TARGETS = {community: target for target, names in _COMMUNITIES.items() for community in names.split()}
_PLACEHOLDER = re.compile(r"</?[a-z]+>")


def read(posts_file: Path, divisions_file: Path) -> Iterator[Example]:
    posts = json.loads(posts_file.read_bytes())
    for division, ids in json.loads(divisions_file.read_bytes()).items():
        for post_id in ids:
            yield _example(posts[post_id], _SPLITS[division])


def _example(post: dict[str, Any], split: Split) -> Example:
    # The makers wrote `<user>`, `<number>` and the like where real posts have a handle or a figure.
    words = ["@user" if _PLACEHOLDER.fullmatch(word) else word for word in post["post_tokens"]]
    labels = Counter(_LABELS[annotator["label"]] for annotator in post["annotators"])
    named = Counter(name for annotator in post["annotators"] for name in annotator["target"])
    communities = frozenset(name for name, count in named.items() if count >= 2 and name != "None")
    marked = {at for mask in post["rationales"] for at, bit in enumerate(mask) if bit}
    ranges, start = [], 0
    for at, word in enumerate(words):
        if at in marked:
            ranges.append((start, start + len(word)))
        start += len(word) + 1
    return Example(
        " ".join(words),
        split,
        Votes(**{label: count / labels.total() for label, count in labels.items()}),
        gold=labels.most_common(1)[0][0],
        targets=frozenset(_TARGETS.get(name, "other") for name in communities),
        communities=communities,
        rationale=tuple(ranges) or None,
    )
