"""The commands that make and measure models. They need the `train` extra."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console

from tidegate.cli.inputs import LabelColumn, LabelNames
from tidegate.cli.options import command
from tidegate.errors import needs_extra
from tidegate.files import labelled
from tidegate.settings import DataSettings, FileSettings, ModelSettings, Settings, SourceSettings

log = logging.getLogger(__name__)


Output = Annotated[Path | None, typer.Option(help="The bundle's folder. Default: bundles/ and its name.")]


@command(DataSettings, FileSettings, SourceSettings)
def train(
    settings: Settings,
    recipe: Annotated[str, typer.Argument(help="A shipped recipe's name, or a TOML file.")],
    corpus: Annotated[Path | None, typer.Option(help="A FILE of your own labelled posts to learn from.")] = None,
    label_column: LabelColumn = "label",
    labels: LabelNames = "",
    output: Output = None,
    work: Annotated[Path, typer.Option(help="Where checkpoints are kept.")] = Path("~/.cache/tidegate"),
) -> None:
    """Train a model and export it as a bundle. Run it again to resume."""
    with needs_extra("train"):
        from tidegate_train import evaluation, own
        from tidegate_train.pipeline import Pipeline
        from tidegate_train.recipe import Recipe

    seed, examples = Recipe.load(recipe).seed, []
    if corpus:
        examples = own.corpus(
            ((post.text, gold) for post, gold in labelled.read(corpus, settings, label_column, labels)), seed
        )
    pipeline = Pipeline(settings.data, work.expanduser(), examples)
    chosen = pipeline.load(recipe)
    bundle = pipeline.build(chosen, output or Path("bundles", chosen.name))
    if held_out := [example for example in examples if example.split == "test"]:
        both = [Settings(model=str(bundle.folder)), Settings()]
        reports = [evaluation.of_examples(each, "your held-out posts", held_out) for each in both]
        evaluation.record(reports[0], both[0])
        log.info("On %d posts that neither model learnt from, with 95%% intervals:", len(held_out))
        Console(stderr=True).print(evaluation.side_by_side(reports))
    log.info("Made %s", bundle.id)
    print(bundle.folder)


@command()
def export(
    settings: Settings,
    model: Annotated[str, typer.Argument(help="A sequence classifier: its id on the Hugging Face Hub, or its folder.")],
    labels: Annotated[str, typer.Option(help="What its labels mean, such as toxic=offensive,identity_hate=hate.")] = "",
    output: Output = None,
) -> None:
    """Turn a Hugging Face classifier into a bundle."""
    with needs_extra("train"):
        from tidegate_train import hub
        from tidegate_train.output import replacing

    with replacing(folder := output or Path("bundles", Path(model).name)) as draft:
        hub.export(model, labels, draft)
    print(folder)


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
