"""The commands that make and measure models. They need the `train` extra."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from tidegate.cli.inputs import LabelColumn, LabelNames
from tidegate.cli.options import command
from tidegate.errors import needs_extra
from tidegate.settings import DataSettings, FileSettings, ModelSettings, Settings

log = logging.getLogger(__name__)


@command(DataSettings)
def train(
    settings: Settings,
    recipe: Annotated[str, typer.Argument(help="A shipped recipe's name, or a TOML file.")],
    output: Annotated[Path | None, typer.Option(help="The bundle's folder. Default: bundles/ and its name.")] = None,
    work: Annotated[Path, typer.Option(help="Where checkpoints are kept.")] = Path("~/.cache/tidegate"),
) -> None:
    """Train a model and export it as a bundle. Run it again to resume."""
    with needs_extra("train"):
        from tidegate_train.pipeline import Pipeline
        from tidegate_train.recipe import Recipe

    chosen = Recipe.load(recipe)
    bundle = Pipeline(settings.data, work.expanduser()).build(chosen, output or Path("bundles", chosen.name))
    log.info("Made %s", bundle.id)
    print(bundle.folder)


@command(DataSettings, ModelSettings, FileSettings, name="eval")
def evaluate(
    settings: Settings,
    file: Annotated[Path | None, typer.Argument(help="Your own labelled posts, in place of the corpora.")] = None,
    label_column: LabelColumn = "label",
    labels: LabelNames = "",
    only: Annotated[str, typer.Option(help="Sections to run, such as hatexplain,hatecheck. Default: all.")] = "",
    split: Annotated[Literal["test", "validation"], typer.Option(help="Tune only on validation.")] = "test",
    output: Annotated[Path | None, typer.Option(help="A folder for report.json and report.html.")] = None,
    record: Annotated[bool, typer.Option("--record", help="Keep the scores in the bundle's manifest.")] = False,
) -> None:
    """Score a bundle as it is served, on public corpora or on your own labelled file. Prints JSON."""
    with needs_extra("train"):
        from tidegate_train import evaluation

    if file:
        report = evaluation.of_file(settings, file, label_column, labels)
    else:
        report = evaluation.of_corpora(settings, split, only)
    if record:
        evaluation.record(report, settings)
    if output:
        log.info("Wrote %s", evaluation.save(report, output))
    print(report.model_dump_json(indent=1))
