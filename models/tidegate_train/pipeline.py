"""A recipe from start to finish. Each long step is kept in a work folder, so a killed run resumes."""

import hashlib
import logging
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from tidegate.errors import TidegateError
from tidegate.scoring.bundle import FILES, MANIFEST, Bundle, checksum
from tidegate_train import corpora, reshape
from tidegate_train.batches import sample_batches
from tidegate_train.dataset import Dataset, prepare
from tidegate_train.export import export, post_logits
from tidegate_train.fit import fit
from tidegate_train.network import Network
from tidegate_train.recipe import Recipe

log = logging.getLogger(__name__)

# These are used only at export, so a change in them keeps the checkpoint.
_EXPORT_FIELDS = {"gate_pass_rate", "false_alarm_rate", "length_discount"}


class Pipeline:
    def __init__(self, data: Path, work: Path) -> None:
        self._data = data
        self._work = work

    def build(self, recipe: Recipe, output: Path) -> Bundle:
        """`output` changes only once the new bundle is whole. A bundle already there is replaced."""
        old = _files_of_bundle(output)
        self._key(recipe)  # Finds a missing corpus or recipe of any stage before the first one trains.
        self._work.mkdir(parents=True, exist_ok=True)
        output.mkdir(parents=True, exist_ok=True)
        dataset = prepare(recipe, self._data)
        with TemporaryDirectory(dir=self._work) as draft:
            export(recipe, self._trained(recipe, dataset), dataset, Path(draft))
            for file in old:
                file.unlink()
            for file in sorted(Path(draft).iterdir(), key=lambda file: file.name == MANIFEST):
                shutil.copyfile(file, output / file.name)
        return Bundle.open(output)

    def _trained(self, recipe: Recipe, dataset: Dataset) -> Network:
        torch.manual_seed(recipe.seed)
        if recipe.start_from:
            earlier = Recipe.load(recipe.start_from)
            network = self._trained(earlier, prepare(earlier, self._data))
        else:
            network = Network(recipe.encoder, recipe.layers, recipe.window_tokens)
        reshape.reinitialise(network, recipe.reinitialised_layers)
        if recipe.feed_forward:
            reshape.prune(network, recipe.feed_forward, sample_batches(dataset, recipe))
        if recipe.teacher:
            dataset = self._taught(recipe, Recipe.load(recipe.teacher), dataset)
        return fit(recipe, network, dataset, self._work / f"{self._key(recipe)}.pt")

    def _taught(self, recipe: Recipe, teacher: Recipe, dataset: Dataset) -> Dataset:
        folder = self._work / self._key(teacher)
        bundle = Bundle.open(folder) if (folder / MANIFEST).exists() else self.build(teacher, folder)
        train = dict(dataset.train)
        for name in (name for name, use in recipe.corpora.items() if use.taught):
            rows = train[name]
            file = self._work / f"{folder.name}-{_digest(repr([row.ids for row in rows]))}.npy"
            if not file.exists():
                log.info("%s labels the %d posts of %s", teacher.name, len(rows), name)
                np.save(draft := self._work / "labels.npy", post_logits(bundle, rows, dataset).numpy())
                draft.replace(file)
            labels = np.load(file).tolist()
            train[name] = [replace(row, taught=tuple(label)) for row, label in zip(rows, labels, strict=True)]
        return replace(dataset, train=train)

    def _key(self, recipe: Recipe, within: tuple[str, ...] = ()) -> str:
        """Changes with the recipe, its corpora and the stages that it builds on."""
        parts = [recipe.model_dump_json(exclude=_EXPORT_FIELDS, exclude_defaults=True)]
        parts += [checksum(path) for name in recipe.corpora for path in corpora.paths(name, self._data)]
        for name in filter(None, (recipe.start_from, recipe.teacher)):
            if name in within:
                raise TidegateError(f"The recipe {name} builds on itself.")
            parts.append(self._key(Recipe.load(name), (*within, name)))
        return f"{recipe.name}-{_digest(' '.join(parts))}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _files_of_bundle(folder: Path) -> list[Path]:
    """Refuses a folder that holds anything else, since its files are about to go."""
    files = list(folder.iterdir()) if folder.exists() else []
    if strays := sorted(file.name for file in files if file.name not in FILES):
        raise TidegateError(f"{folder} holds {strays[0]}, which is no part of a bundle. Choose another --output.")
    return files
