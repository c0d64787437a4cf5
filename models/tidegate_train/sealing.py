"""What every method's bundle holds beside its graphs: how it reads, its thresholds and its manifest."""

import json
from pathlib import Path

from tidegate.scoring.bundle import FORMAT_VERSION, LEXICON, REWRITES, TOKENIZER, Bundle, Manifest, Thresholds
from tidegate.scoring.devices import open_runtime
from tidegate.scoring.text.normalise import is_default
from tidegate_train import thresholds
from tidegate_train.corpora import ORIGINS, OWN
from tidegate_train.dataset import Dataset, pooled
from tidegate_train.logits import window_logits
from tidegate_train.output import checksums
from tidegate_train.recipe import Classical, Recipe, Transformer

_UNSET = Thresholds(alert=0.5)


def seal(recipe: Recipe, dataset: Dataset, folder: Path, chosen: Thresholds = _UNSET) -> Bundle:
    dataset.tokenizer.save(str(folder / TOKENIZER), pretty=False)
    (folder / LEXICON).write_text(dataset.normaliser.lexicon.dumps(), "utf-8", newline="\n")
    if cleans := not is_default(recipe.cleaning):
        (folder / REWRITES).write_text(json.dumps(dataset.normaliser.rewrites), "utf-8")
    base = recipe.base()
    learnt = isinstance(recipe, Transformer) and any(
        row.rationale and row.example.targets for row in pooled(dataset.train)
    )
    manifest = Manifest(
        format_version=FORMAT_VERSION if cleans else 1,
        name=recipe.name,
        cleaning=recipe.cleaning,
        cpu_only=isinstance(recipe, Classical),
        explains=base.manifest.explains if base else learnt,
        window_tokens=recipe.window_tokens,
        thresholds=chosen,
        checksums=checksums(folder),
        recipe=recipe.model_dump(),
        corpora=(base.manifest.corpora if base else {}) | {name: _credit(name) for name in recipe.corpora},
    )
    return Bundle.write(folder, manifest)


def seal_with_thresholds(recipe: Recipe, dataset: Dataset, folder: Path) -> Bundle:
    rows = pooled(dataset.validation)
    runtime = open_runtime(seal(recipe, dataset, folder), "cpu")
    logits = window_logits(runtime, dataset.windows(rows, recipe.window_tokens))
    return seal(recipe, dataset, folder, thresholds.choose(recipe, rows, logits))


def _credit(corpus: str) -> dict[str, object]:
    if corpus == OWN:
        return {"makers": "Whoever trained this bundle", "licence": "Theirs"}
    return ORIGINS[corpus].model_dump(exclude_defaults=True)
