"""What the two shortcuts cost: the gate, and int8."""

import numpy as np

from tidegate.errors import TidegateError
from tidegate.events import LABELS
from tidegate_train.evaluation.bench import HATE, OFFENSIVE, Bench
from tidegate_train.evaluation.measures import Array, Measures, share


def gate(bench: Bench) -> Measures:
    if not bench.moderator.policy.gate:
        raise TidegateError("The gate is off, or the bundle has none.")
    measures: Measures = {"everyday stream passed": share(_passed(bench, "everyday"))}
    for name in [*bench.labelled(), "everyday"]:
        measures |= {f"{what}: {name}": measure for what, measure in gate_keeps(bench, name).items()}
    return measures


def gate_keeps(bench: Bench, name: str) -> Measures:
    """Of the posts that the transformer alone gives each label, the share that still reach it."""
    passed, said = _passed(bench, name), bench.corpus(name, "no gate").said
    return {f"{LABELS[label]} kept": share(passed[said == label]) for label in (HATE, OFFENSIVE)}


def int8(bench: Bench) -> Measures:
    """The share of posts with the same label from the bundle's int8 and fp32 graphs."""
    return {
        name: share(bench.corpus(name, "no gate").said == bench.corpus(name, "fp32").said) for name in bench.labelled()
    }


def _passed(bench: Bench, name: str) -> Array:
    return np.array([verdict.stage == "model" for verdict in bench.corpus(name).verdicts], bool)
