"""A recipe from start to finish. Each long step is kept in a work folder, so a killed run resumes."""

import hashlib
import logging
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from tidegate.errors import TidegateError
from tidegate.scoring.bundle import MANIFEST, Bundle, checksum
from tidegate_train import corpora, reshape
from tidegate_train.batches import sample_batches
from tidegate_train.corpora.example import Example
from tidegate_train.dataset import Dataset, Row, prepare
from tidegate_train.export import export, post_logits
from tidegate_train.fit import fit
from tidegate_train.network import Network
from tidegate_train.output import replacing
from tidegate_train.own import OWN
from tidegate_train.recipe import Recipe
from tidegate_train.variants import neighbours_of, undenied, vary, with_rudeness

log = logging.getLogger(__name__)

# These are used only at export, so a change in them keeps the checkpoint.
_EXPORT_FIELDS = {"gate_pass_rate", "false_alarm_rate", "length_discount"}


class Pipeline:
    def __init__(self, data: Path, work: Path, own: Sequence[Example] = ()) -> None:
        """With `own` posts, every stage learns from those."""
        self._data = data
        self._work = work
        self._own = own

    def load(self, name_or_file: str) -> Recipe:
        recipe = Recipe.load(name_or_file)
        if self._own:
            return recipe.on_own(sum(example.split == "train" for example in self._own))
        if recipe.adapts or not recipe.corpora:
            raise TidegateError(f"The recipe {recipe.name} learns from your own posts. Give --corpus FILE.")
        return recipe

    def build(self, recipe: Recipe, output: Path) -> Bundle:
        """A bundle that is already at `output` is replaced."""
        with replacing(output) as draft:
            self._key(recipe)  # Finds a missing corpus or recipe of any stage before the first one trains.
            self._work.mkdir(mode=0o700, parents=True, exist_ok=True)
            dataset = prepare(recipe, self._data, self._own)
            export(recipe, self._trained(recipe, dataset), dataset, draft)
        return Bundle.open(output)

    def _trained(self, recipe: Recipe, dataset: Dataset) -> Network:
        torch.manual_seed(recipe.seed)
        if teacher := recipe.base():
            network = reshape.network_of(teacher)
        elif recipe.start_from:
            earlier = self.load(recipe.start_from)
            network = self._trained(earlier, prepare(earlier, self._data, self._own))
        else:
            network = Network(recipe.encoder, recipe.layers, recipe.window_tokens)
        reshape.reinitialise(network, recipe.reinitialised_layers)
        if recipe.feed_forward:
            reshape.prune(network, recipe.feed_forward, sample_batches(dataset, recipe))
        if recipe.heads:
            reshape.prune_heads(network, recipe.heads, sample_batches(dataset, recipe))
        if teacher := self._teacher(self.load(recipe.teacher)) if recipe.teacher else teacher:
            dataset = self._taught(recipe, teacher, dataset, network)
        return fit(recipe, network, dataset, self._work / f"{self._key(recipe)}.pt")

    def _teacher(self, recipe: Recipe) -> Bundle:
        folder = self._work / self._key(recipe)
        return Bundle.open(folder) if (folder / MANIFEST).exists() else self.build(recipe, folder)

    def _taught(self, recipe: Recipe, bundle: Bundle, dataset: Dataset, student: Network) -> Dataset:
        train, variants = dict(dataset.train), []
        neighbours = neighbours_of(student.words.weight) if any(use.variants for use in recipe.corpora.values()) else []
        for name, use in recipe.corpora.items():
            if use.taught:
                train[name] = self._labelled(bundle, train[name], dataset)
            if use.variants:
                sources = [*train[name], *undenied(train[name], dataset)] if recipe.adapts else train[name]
                varied = vary(sources, use.variants * recipe.epochs, neighbours, random.Random(recipe.seed))
                variants += self._labelled(bundle, varied, dataset)
        if above := recipe.rude_above:
            train = {name: [with_rudeness(row, above) for row in rows] for name, rows in train.items()}
            variants = [with_rudeness(row, above) for row in variants]
        return replace(dataset, train=train, variants=variants)

    def _labelled(self, teacher: Bundle, rows: list[Row], dataset: Dataset) -> list[Row]:
        name = teacher.folder.name if teacher.folder.parent == self._work else teacher.id
        file = self._work / f"{name}-{_digest(repr([row.ids for row in rows]))}.npy"
        if not file.exists():
            log.info("%s labels %d posts of %s", teacher.manifest.name, len(rows), rows[0].corpus)
            np.save(draft := self._work / "labels.npy", post_logits(teacher, rows, dataset).numpy())
            draft.replace(file)
        return [replace(row, taught=tuple(label)) for row, label in zip(rows, np.load(file).tolist(), strict=True)]

    def _key(self, recipe: Recipe, within: tuple[str, ...] = ()) -> str:
        """Changes with the recipe, its corpora and the stages that it builds on."""
        parts = [recipe.model_dump_json(exclude=_EXPORT_FIELDS, exclude_defaults=True)]
        parts += [checksum(path) for name in recipe.corpora if name != OWN for path in corpora.paths(name, self._data)]
        parts += [repr(self._own), base.id if (base := recipe.base()) else ""] if self._own else []
        for name in filter(None, (recipe.start_from, recipe.teacher)):
            if name in within:
                raise TidegateError(f"The recipe {name} builds on itself.")
            parts.append(self._key(self.load(name), (*within, name)))
        return f"{recipe.name}-{_digest(' '.join(parts))}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
