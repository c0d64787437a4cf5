"""`tidegate eval`: a bundle's scores through `Moderator`, so that what is measured is what is served."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from rich.table import Table

from tidegate.errors import TidegateError
from tidegate.events import LABELS
from tidegate.files import labelled
from tidegate.scoring.bundle import Bundle
from tidegate.settings import Settings
from tidegate_train.corpora.example import Example, Votes
from tidegate_train.evaluation import accuracy, alarms, page, rationales, robustness, shortcuts
from tidegate_train.evaluation.bench import Bench
from tidegate_train.evaluation.measures import Measures, Report, share

log = logging.getLogger(__name__)

SECTIONS: dict[str, Callable[[Bench], Measures]] = {
    "hatexplain": accuracy.hatexplain,
    "bias": accuracy.bias,
    "rationales": rationales.rationales,
    "hatecheck": accuracy.hatecheck,
    "functionalities": accuracy.functionalities,
    "corpora": accuracy.corpora,
    "false_alarms": alarms.false_alarms,
    "recall": alarms.recall,
    "precision": alarms.precision,
    "dialect": alarms.dialect,
    "calibration": accuracy.calibration,
    "disguises": robustness.disguises,
    "long_posts": robustness.long_posts,
    "languages": robustness.languages,
    "gate": shortcuts.gate,
    "int8": shortcuts.int8,
}


def of_corpora(settings: Settings, split: str, only: str) -> Report:
    """A section whose corpus is missing is skipped, unless it was asked for by name."""
    asked = [name.strip() for name in only.split(",") if name.strip()]
    if unknown := [name for name in asked if name not in SECTIONS]:
        raise TidegateError(f"No section is named {unknown[0]}. Choose from: {', '.join(SECTIONS)}.")
    bench = Bench(settings, split)
    report = _report(bench, f"the {split} splits of the public corpora")
    for name in asked or SECTIONS:
        try:
            report.sections[name] = SECTIONS[name](bench)
        except TidegateError as error:
            if asked or not report.sections:
                raise
            log.warning("Skipped %s: %s", name, error)
            report.skipped[name] = str(error)
    if "calibration" in report.sections:
        pooled = accuracy.pool([bench.corpus(name) for name in bench.labelled()])
        report.curves["reliability"] = {"pooled": accuracy.reliability(pooled)}
    if "recall" in report.sections:
        report.curves["trade_off"] = alarms.trade_off(bench)
    return report


def of_file(settings: Settings, file: Path, label_column: str, labels: str) -> Report:
    rows = labelled.read(file, settings, label_column, labels)
    return of_examples(settings, file.name, [Example(post.text, "test", Votes(), gold) for post, gold in rows])


def of_examples(settings: Settings, name: str, examples: list[Example]) -> Report:
    bench = Bench(settings)
    bench.add(name, examples)
    scored, report = bench.corpus(name), _report(bench, name)
    if {example.gold for example in examples} == set(LABELS):
        report.sections["three_classes"] = accuracy.three_classes(scored)
    else:
        report.sections["two_classes"] = accuracy.own_classes(scored)
    report.sections["hate_or_not"] = accuracy.hate_or_not(scored) | {
        "calibration error": accuracy.calibration_error(scored),
        "not judged": share(np.array([verdict.label is None for verdict in scored.verdicts])),
    }
    report.sections["alerts"] = {
        "precision": share(scored.hateful[scored.alerts]),
        "recall": share(scored.alerts[scored.hateful]),
        "false alarms": share(scored.alerts[~scored.hateful]),
    }
    if bench.moderator.policy.gate:
        report.sections["gate"] = shortcuts.gate_keeps(bench, name)
    report.curves["reliability"] = {"your posts": accuracy.reliability(scored)}
    return report


def side_by_side(reports: Sequence[Report]) -> Table:
    table = Table("measure", *(report.model for report in reports), box=None)
    for section in ("three_classes", "two_classes", "hate_or_not", "alerts"):
        for name in reports[0].sections.get(section, ()):
            found = (report.sections[section][name] for report in reports)
            cells = (f"{each.value:.3f} ({each.low:.2f} to {each.high:.2f})" if each else "" for each in found)
            table.add_row(f"{section.replace('_', ' ')}: {name}", *cells)
    return table


def save(report: Report, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.json").write_text(report.model_dump_json(indent=1) + "\n", "utf-8")
    (folder / "report.html").write_text(page.render(report), "utf-8")
    return folder / "report.html"


def record(report: Report, settings: Settings) -> None:
    """Scores are no part of a bundle's id."""
    bundle = Bundle.open(settings.model)
    scores = report.model_dump(include={"policy", "posts", "sections"})
    Bundle.write(bundle.folder, bundle.manifest.model_copy(update={"scores": scores}))


def _report(bench: Bench, posts: str) -> Report:
    policy = bench.moderator.policy
    return Report(model=bench.moderator.model, policy=policy.id, alert_threshold=policy.alert_threshold, posts=posts)
