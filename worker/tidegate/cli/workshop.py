"""The commands that make and measure models. They need the `train` extra, or `classical`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console

from tidegate.cli.inputs import LabelColumn, LabelNames
from tidegate.cli.options import command
from tidegate.errors import TidegateError, needs_extra
from tidegate.files import labelled
from tidegate.settings import DataSettings, FileSettings, ModelSettings, Settings, SourceSettings

log = logging.getLogger(__name__)


Output = Annotated[Path | None, typer.Option(help="The bundle's folder. Default: bundles/ and its name.")]
Corpus = Annotated[
    str | None, typer.Option(help="A FILE of your own labelled posts, or names of public corpora, with commas.")
]
Work = Annotated[Path, typer.Option(help="Where checkpoints and trials are kept.")]
_WORK = Path("~/.cache/tidegate")
_RECIPE = "A shipped recipe's name or a TOML file, then any changes, as in tfidf-logistic+parameters.C=10."


@command(DataSettings, FileSettings, SourceSettings)
def train(
    settings: Settings,
    recipe: Annotated[str, typer.Argument(help=_RECIPE)],
    corpus: Corpus = None,
    label_column: LabelColumn = "label",
    labels: LabelNames = "",
    search: Annotated[int, typer.Option(min=0, help="First tune the recipe, with this many trials.")] = 0,
    output: Output = None,
    work: Work = _WORK,
) -> None:
    """Train a model and export it as a bundle. Run it again to resume."""
    with needs_extra(_extra_for(recipe)):
        from tidegate_train import cookbook, evaluation, own
        from tidegate_train.output import check
        from tidegate_train.pipeline import Pipeline

    found = cookbook.load(recipe)
    check(output := output or Path("bundles", found.name))
    public, posts = _corpus(corpus, settings, label_column, labels)
    pipeline = Pipeline(settings.data, work.expanduser(), own.corpus(posts, found.seed) if posts else (), public)
    chosen = pipeline.load(recipe)
    if search:
        with needs_extra(_extra_for(recipe)):
            from tidegate_train.search import tune
        chosen = tune(pipeline, chosen, search)
    bundle = pipeline.build(chosen, output)
    if posts:
        both, held_out = [Settings(model=str(bundle.folder)), Settings()], pipeline.held_out(chosen, "test")
        reports = [evaluation.of_examples(each, "your held-out posts", held_out) for each in both]
        evaluation.record(reports[0], both[0])
        log.info("On %d posts that neither model learnt from, with 95%% intervals:", len(held_out))
        Console(stderr=True).print(evaluation.side_by_side(reports))
    log.info("Made %s", bundle.id)
    print(bundle.folder)


@command(DataSettings, FileSettings, SourceSettings)
def compare(
    settings: Settings,
    recipes: Annotated[list[str], typer.Argument(help=f"{_RECIPE} The others are held against the first.")],
    corpus: Corpus = None,
    label_column: LabelColumn = "label",
    labels: LabelNames = "",
    splits: Annotated[int, typer.Option(min=1, help="How many times to split the posts 80/10/10.")] = 5,
    keep_splits: Annotated[
        bool, typer.Option("--keep-splits", help="Keep public corpora's own splits, and vary only the seed.")
    ] = False,
    output: Annotated[Path, typer.Option(help="A folder for comparison.html and comparison.json.")] = Path(
        "comparison"
    ),
    work: Work = _WORK,
) -> None:
    """Train recipes on the same repeated splits, and compare their accuracy and speed. Run it again to resume."""
    with needs_extra(_extra_for(recipes[0])):
        from tidegate_train import comparison, cookbook, corpora, own
        from tidegate_train.pipeline import Pipeline

    first, *_ = found = list(map(cookbook.load, recipes))
    public, posts = _corpus(corpus or ",".join([] if first.base() else first.corpora), settings, label_column, labels)
    if not (public or posts) or (keep_splits and posts):
        raise TidegateError("Give --corpus. With --keep-splits, it must name public corpora.")
    for each in found:
        if (base := each.base()) and (learnt := base.manifest.corpora.keys() & public):
            raise TidegateError(
                f"{each.name} starts from a model that has learnt {min(learnt)}, so cannot be tested on it."
            )
    if public and not keep_splits:
        posts = [(each.text, each.gold) for name in public for each in corpora.load(name, settings.data) if each.gold]

    def pipeline_for(split: int) -> Pipeline:
        return Pipeline(settings.data, work.expanduser(), own.corpus(posts, split, 0.1) if posts else (), public)

    output.mkdir(parents=True, exist_ok=True)
    compared = comparison.run(recipes, pipeline_for, splits, ", ".join(public) or Path(corpus or "").name)
    Console(stderr=True).print(comparison.table(compared))
    print(comparison.save(compared, output))


def _corpus(given: str | None, settings: Settings, column: str, labels: str) -> tuple[list[str], list[tuple[str, str]]]:
    """The public corpora that it names, or else its file's texts and labels."""
    from tidegate_train.corpora import TRAINABLE

    if given and Path(given).exists():
        return [], [(post.text, gold) for post, gold in labelled.read(Path(given), settings, column, labels)]
    if not set(names := [name.strip() for name in given.split(",")] if given else []) <= set(TRAINABLE):
        raise TidegateError(f"--corpus {given} is no file. The corpora to train on are {', '.join(TRAINABLE)}.")
    return names, []


def _extra_for(recipe: str) -> str:
    return "classical" if recipe.startswith(("tfidf-", "word2vec-", "fasttext-", "glove-", "coral-")) else "train"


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
