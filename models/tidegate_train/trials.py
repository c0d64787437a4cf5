"""One recipe trained, exported and scored as it would be served. Only its figures are kept."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from tidegate import Moderator
from tidegate.errors import TidegateError
from tidegate_train.corpora.example import Split
from tidegate_train.evaluation.accuracy import own_classes
from tidegate_train.evaluation.bench import Scored
from tidegate_train.evaluation.measures import Measure
from tidegate_train.pipeline import Pipeline, digest
from tidegate_train.recipe import Recipe

_TIMED_POSTS = 1_000


class Trial(BaseModel, frozen=True):
    macro_f1: Measure
    accuracy: Measure
    posts_per_cpu_s: float
    training_s: float


def run(pipeline: Pipeline, recipe: Recipe, split: Split) -> Trial:
    """A trial that has finished before is not run again."""
    kept = pipeline.work / f"{pipeline.key(recipe)}-{digest(recipe.model_dump_json())}-{split}.json"
    if kept.exists():
        return Trial.model_validate_json(kept.read_bytes())
    if not (examples := pipeline.held_out(recipe, split)):
        raise TidegateError(f"The corpora of {recipe.name} have no labelled {split} posts.")
    # A few posts are too few to time.
    others = pipeline.held_out(recipe, "train")[: max(0, _TIMED_POSTS - len(examples))]
    texts = [example.text for example in (*examples, *others)]
    had_checkpoint, started = pipeline.checkpoint(recipe).exists(), time.monotonic()
    with TemporaryDirectory() as folder:
        moderator = Moderator.load(pipeline.build(recipe, Path(folder)).folder, device="cpu", threads=1)
        training_s, cpu_s = time.monotonic() - started, time.process_time()
        scored = Scored(examples, moderator.moderate(texts)[: len(examples)])
        speed = len(texts) / (time.process_time() - cpu_s)
    f1, accuracy = own_classes(scored).values()
    assert f1 and accuracy
    trial = Trial(macro_f1=f1, accuracy=accuracy, posts_per_cpu_s=speed, training_s=training_s)
    (draft := kept.with_suffix(".part")).write_text(trial.model_dump_json())
    draft.replace(kept)
    if not had_checkpoint:
        pipeline.checkpoint(recipe).unlink(missing_ok=True)
    return trial
