"""The transformer method: the stages that a recipe builds on, its teacher's labels, then training and export."""

import logging
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from tidegate.errors import TidegateError
from tidegate.scoring.bundle import MANIFEST, TOKENIZER, Bundle
from tidegate.scoring.text.normalise import is_default
from tidegate_train import reshape
from tidegate_train.batches import sample_batches
from tidegate_train.dataset import Dataset, Row
from tidegate_train.export import export, post_logits
from tidegate_train.fit import fit
from tidegate_train.network import Network
from tidegate_train.pipeline import Pipeline, digest
from tidegate_train.recipe import Transformer
from tidegate_train.variants import neighbours_of, risky_words, spiked, undenied, vary, with_rudeness

log = logging.getLogger(__name__)

# For each plain variant that an adapting recipe rehearses.
_SPIKED = 3


def build(pipeline: Pipeline, recipe: Transformer, folder: Path) -> None:
    dataset = pipeline.dataset(recipe)
    export(recipe, Stages(pipeline).trained(recipe, dataset), dataset, folder)


class Stages:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def trained(self, recipe: Transformer, dataset: Dataset) -> Network:
        torch.manual_seed(recipe.seed)
        if teacher := recipe.base():
            network = reshape.network_of(teacher)
        elif recipe.start_from:
            earlier = self._load(recipe.start_from)
            if earlier.head != recipe.head:
                raise TidegateError(f"{recipe.name} starts from {earlier.name}, so its head must be {earlier.head}.")
            network = self.trained(earlier, self._pipeline.dataset(earlier))
        else:
            network = Network(recipe.encoder, recipe.layers, recipe.window_tokens, recipe.head)
        _refuse_what_cannot_be_done(recipe, network)
        reshape.reinitialise(network, recipe.reinitialised_layers)
        if recipe.feed_forward:
            reshape.prune(network, recipe.feed_forward, sample_batches(dataset, recipe))
        if recipe.heads:
            reshape.prune_heads(network, recipe.heads, sample_batches(dataset, recipe))
        if teacher := self._teacher(self._load(recipe.teacher)) if recipe.teacher else teacher:
            dataset = self._taught(recipe, teacher, dataset, network)
        start = [weight.detach().clone() for weight in network.parameters() if recipe.undone_share]
        network = fit(recipe, network, dataset, self._pipeline.checkpoint(recipe))
        for weight, before in zip(network.parameters(), start, strict=False):
            weight.data.lerp_(before, recipe.undone_share)
        return network

    def _teacher(self, recipe: Transformer) -> Bundle:
        folder = self._pipeline.work / self._pipeline.key(recipe)
        return Bundle.open(folder) if (folder / MANIFEST).exists() else self._pipeline.build(recipe, folder)

    def _taught(self, recipe: Transformer, bundle: Bundle, dataset: Dataset, student: Network) -> Dataset:
        train, variants = dict(dataset.train), []
        neighbours = neighbours_of(student.words.weight) if any(use.variants for use in recipe.corpora.values()) else []
        risky = risky_words(bundle, dataset) if recipe.adapts else []
        for name, use in recipe.corpora.items():
            if use.taught:
                train[name] = self._labelled(bundle, train[name], dataset)
            if use.variants:
                sources = [*train[name], *undenied(train[name], dataset)] if recipe.adapts else train[name]
                varied = vary(sources, use.variants * recipe.epochs, neighbours, random.Random(recipe.seed))
                varied += spiked(sources, use.variants * recipe.epochs * _SPIKED, risky, random.Random(recipe.seed))
                variants += self._labelled(bundle, varied, dataset)
        if above := recipe.rude_above:
            train = {name: [with_rudeness(row, above) for row in rows] for name, rows in train.items()}
            variants = [with_rudeness(row, above) for row in variants]
        return replace(dataset, train=train, variants=variants)

    def _labelled(self, teacher: Bundle, rows: list[Row], dataset: Dataset) -> list[Row]:
        name = teacher.folder.name if teacher.folder.parent == self._pipeline.work else teacher.id
        file = self._pipeline.work / f"{name}-{digest(repr([row.ids for row in rows]))}.npy"
        if not file.exists():
            log.info("%s labels %d posts of %s", teacher.manifest.name, len(rows), rows[0].corpus)
            np.save(
                draft := file.with_suffix(".part.npy"),
                post_logits(teacher, *_as_read_by(teacher, rows, dataset)).numpy(),
            )
            draft.replace(file)
        return [replace(row, taught=tuple(label)) for row, label in zip(rows, np.load(file).tolist(), strict=True)]

    def _load(self, name: str) -> Transformer:
        if not isinstance(recipe := self._pipeline.load(name), Transformer):
            raise TidegateError(f"{name} is not a transformer, so another recipe cannot build on it.")
        return recipe


def _as_read_by(teacher: Bundle, rows: list[Row], dataset: Dataset) -> tuple[list[Row], Dataset]:
    """Variants have no text, so a teacher with other tokens reads theirs spelt out."""
    theirs = Tokenizer.from_file(str(teacher.folder / TOKENIZER))
    if theirs.get_vocab() == dataset.tokenizer.get_vocab():
        return rows, dataset
    read = theirs.encode_batch(dataset.tokenizer.decode_batch([row.ids for row in rows]), add_special_tokens=False)
    return [replace(row, ids=each.ids) for row, each in zip(rows, read, strict=True)], replace(
        dataset, tokenizer=theirs
    )


def _refuse_what_cannot_be_done(recipe: Transformer, network: Network) -> None:
    if network.whole and (recipe.layers or recipe.feed_forward or recipe.heads or recipe.head == "bilstm"):
        raise TidegateError("Only BERT, RoBERTa and DistilBERT take layers, feed_forward, heads or the bilstm head.")
    if recipe.exit_after and (network.whole or network.head or recipe.exit_after >= len(network.layers)):
        raise TidegateError("exit_after needs a BERT-shaped encoder with more layers than that, and the pooled head.")
    if not network.whole and len(network.positions) < recipe.window_tokens:
        raise TidegateError(f"{recipe.name} starts from a model whose window_tokens is {len(network.positions)}.")
    if (base := recipe.base()) and not is_default(base.manifest.cleaning):
        raise TidegateError(f"{base.folder} has cleaning of its own, so it cannot be adapted.")
