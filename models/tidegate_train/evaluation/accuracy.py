"""Labels against the corpora's own: accuracy, bias, HateCheck and calibration."""

from functools import partial
from itertools import permutations

import numpy as np

from tidegate.events import LABELS, TARGETS
from tidegate_train.evaluation.bench import HATE, NORMAL, OFFENSIVE, Bench, Scored
from tidegate_train.evaluation.measures import (
    Array,
    Curve,
    Measure,
    Measures,
    auroc,
    bootstrap,
    macro_f1,
    ratio,
    share,
)

_COMMUNITIES = (
    "African",
    "Islam",
    "Jewish",
    "Homosexual",
    "Women",
    "Refugee",
    "Arab",
    "Caucasian",
    "Asian",
    "Hispanic",
)
_POWER = -5
_BINS = 15


def hatexplain(bench: Bench) -> Measures:
    scored = bench.corpus("hatexplain")
    flagged = [
        (example, verdict)
        for example, verdict in zip(scored.examples, scored.verdicts, strict=True)
        if verdict.label == "hate" == example.gold
    ]
    truth = np.array([[target in (example.targets or ()) for target in TARGETS] for example, _ in flagged])
    named = np.array([[target in verdict.targets for target in TARGETS] for _, verdict in flagged])
    return three_classes(scored) | {"target F1, on hate found": bootstrap(_f1, truth, named)}


def three_classes(scored: Scored) -> Measures:
    gold = _gold(scored)
    return {
        "macro-F1": bootstrap(macro_f1, gold, scored.said),
        "AUROC": bootstrap(_one_against_one, gold, scored.scores),
        "accuracy": share(gold == scored.said),
    }


def own_classes(scored: Scored) -> Measures:
    """Among the classes that the posts have. With no hate there, hate counts as offensive; with no `offensive`, or with
    `not_hate`, offensive counts as normal."""
    names = {example.gold for example in scored.examples}
    gold = np.array([LABELS.index(name) if (name := each.gold) in LABELS else NORMAL for each in scored.examples])
    merged = [NORMAL, OFFENSIVE, HATE]
    if "hate" not in names:
        merged[HATE] = OFFENSIVE
    elif "not_hate" in names or "offensive" not in names:
        merged[OFFENSIVE] = NORMAL
    gold, said = np.take(merged, gold), np.take(merged, scored.said)
    return {"macro-F1": bootstrap(macro_f1, gold, said), "accuracy": share(gold == said)}


def hate_or_not(scored: Scored) -> Measures:
    hateful, said = scored.hateful, scored.said == HATE
    return {
        "accuracy": share(hateful == said),
        "accuracy on hateful": share(said[hateful]),
        "accuracy on not hateful": share(~said[~hateful]),
        "AUROC": bootstrap(auroc, hateful, scored.scores[:, HATE]),
        # Some corpora's hate takes in mere abuse, which Tidegate calls offensive.
        "AUROC of hate or offensive": bootstrap(auroc, hateful, 1 - scored.scores[:, NORMAL]),
    }


def corpora(bench: Bench) -> Measures:
    """Hate against the rest, by each corpus's own idea of hate."""
    by_corpus = {name: hate_or_not(bench.corpus(name)) for name in bench.labelled()}
    return {f"{name}: {kind}": measure for name, found in by_corpus.items() for kind, measure in found.items()}


def hatecheck(bench: Bench) -> Measures:
    return hate_or_not(bench.corpus("hatecheck"))


def functionalities(bench: Bench) -> Measures:
    scored = bench.corpus("hatecheck")
    right = scored.hateful == (scored.said == HATE)
    return {name: share(right[scored.where(name)]) for name in scored.communities}


def bias(bench: Bench) -> Measures:
    """Borkan et al.'s three AUROCs of toxic against not, each a power mean over ten communities."""
    scored = bench.corpus("hatexplain")
    inside = np.column_stack([scored.where(name) for name in _COMMUNITIES])
    kept = inside.any(1)
    columns = inside[kept], (_gold(scored) != NORMAL)[kept], 1 - scored.scores[kept, NORMAL]
    # Whether the toxic posts, then the others, come from inside the community.
    kinds = {"subgroup": (True, True), "BPSN": (False, True), "BNSP": (True, False)}
    measures: Measures = {name: bootstrap(partial(_power_mean, sides), *columns) for name, sides in kinds.items()}
    for name, rows in zip(_COMMUNITIES, columns[0].T, strict=True):
        measures[f"subgroup: {name}"] = bootstrap(auroc, columns[1][rows], columns[2][rows])
    return measures


def _power_mean(sides: tuple[bool, bool], inside: Array, toxic: Array, scores: Array) -> float:
    chosen = (np.where(toxic, within == sides[0], within == sides[1]) for within in inside.T)
    areas = np.array([auroc(toxic[rows], scores[rows]) for rows in chosen])
    areas = areas[np.isfinite(areas)].clip(min=1e-6)
    return float(np.mean(areas**_POWER) ** (1 / _POWER)) if len(areas) else np.nan


def calibration(bench: Bench) -> Measures:
    """Of the hate score. Corpora differ in what they call hate, so each is also given alone."""
    sets = {name: bench.corpus(name) for name in bench.labelled()}
    pooled = pool(list(sets.values()))
    return {name: calibration_error(scored) for name, scored in ({"pooled": pooled} | sets).items()}


def pool(sets: list[Scored]) -> Scored:
    return Scored([row for part in sets for row in part.examples], [row for part in sets for row in part.verdicts])


def calibration_error(scored: Scored) -> Measure | None:
    def error(bins: Array, gaps: Array) -> float:
        return float(np.abs(np.bincount(bins, gaps)).sum() / len(bins))

    return bootstrap(error, _bins(scored), scored.hateful - scored.scores[:, HATE])


def reliability(scored: Scored) -> Curve:
    masks = [_bins(scored) == number for number in np.unique(_bins(scored))]
    return Curve(
        x=[round(scored.scores[mask, HATE].mean(), 4) for mask in masks],
        y=[round(scored.hateful[mask].mean(), 4) for mask in masks],
    )


def _bins(scored: Scored) -> Array:
    return np.asarray(np.minimum(scored.scores[:, HATE] * _BINS, _BINS - 1), int)


def _gold(scored: Scored) -> Array:
    return np.array([LABELS.index(example.gold) for example in scored.examples])


def _one_against_one(gold: Array, scores: Array) -> float:
    pairs = (((gold == one) | (gold == other), one) for one, other in permutations(range(len(LABELS)), 2))
    return float(np.mean([auroc(gold[rows] == one, scores[rows, one]) for rows, one in pairs]))


def _f1(truth: Array, said: Array) -> float:
    return ratio(2 * (truth & said).sum(), truth.sum() + said.sum())
