"""From a trained network to a bundle: int8 weights, calibrated scores, a gate and thresholds."""

import logging
import random
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tidegate.events import LABELS, TARGETS
from tidegate.scoring.batcher import Logits
from tidegate.scoring.bundle import GATE, Bundle
from tidegate.scoring.devices import open_runtime
from tidegate_train import early, gate, thresholds, traced
from tidegate_train.batches import augment, collate, sample_batches
from tidegate_train.corpora import OWN
from tidegate_train.dataset import Dataset, Row, pooled
from tidegate_train.fit import vote_loss
from tidegate_train.graphs import write_graphs
from tidegate_train.logits import window_logits
from tidegate_train.network import Network
from tidegate_train.quantise import quantise
from tidegate_train.recipe import Transformer
from tidegate_train.sealing import seal
from tidegate_train.variants import neighbours_of, undenied, vary

log = logging.getLogger(__name__)

_CALIBRATION_ROWS = 2_000
_GATE_VARIANTS = 14_000
_GATE_LEAST_ROWS = 20_000


class _Whole(traced.Served):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def logits(self, ids: Tensor, mask: Tensor) -> Tensor:
        return torch.cat(self.network(ids, mask)[:3], 1)


def export(recipe: Transformer, network: Network, dataset: Dataset, folder: Path) -> Bundle:
    """Fits only on training and validation rows. `folder` must be empty."""
    log.info("Exporting %s", recipe.name)
    write: Callable[..., None]
    if network.whole:
        write = partial(traced.write, _Whole(network), dataset.tokenizer, recipe.window_tokens, folder)
    else:
        write = partial(write_graphs, network, quantise(network, sample_batches(dataset, recipe)), folder)
    write()
    _calibrate(recipe, network, dataset, seal(recipe, dataset, folder))
    write()
    bundle = seal(recipe, dataset, folder)

    log.info("Choosing thresholds")
    validation = pooled(dataset.validation)
    held_out = dataset.windows(validation, recipe.window_tokens)
    logits = window_logits(open_runtime(bundle, "cpu"), held_out)
    _log_agreement(recipe, network, dataset, validation, logits)
    chosen = thresholds.choose(recipe, validation, logits)
    base = recipe.base()
    if base:
        kept = base.manifest.thresholds.model_dump(include={"target", "rationale"})
        chosen = chosen.model_copy(update=kept)
    old_gate = base.manifest.thresholds.gate if base else None
    too_few = OWN in dataset.train and len(dataset.train[OWN]) < _GATE_LEAST_ROWS
    gate_rows = cache(partial(_gate_rows, recipe, network, dataset))
    if recipe.gate_pass_rate and too_few and not old_gate:
        log.info("A gate needs %d posts to learn from, so this bundle has none", _GATE_LEAST_ROWS)
    elif recipe.gate_pass_rate:
        log.info("Training the gate")
        rows = gate_rows()
        taught = post_logits(bundle, rows, dataset)[:, : len(LABELS)]
        seen = dataset.windows(rows, recipe.window_tokens)
        gate.train(
            network.words.weight,
            seen,
            taught,
            recipe.seed,
            folder / GATE,
            base.folder / GATE if base and old_gate else None,
        )
        bar = thresholds.choose_gate(recipe.gate_pass_rate, folder / GATE, validation, held_out, logits)
        chosen = chosen.model_copy(update={"gate": min(bar, old_gate or 1)})
    log.info("Thresholds: %s", chosen)
    if recipe.exit_after and too_few:
        log.info("An early exit needs %d posts to learn from, so this bundle has none", _GATE_LEAST_ROWS)
    elif recipe.exit_after:
        log.info("Training the early exit")
        write(early=early.train(recipe, network, dataset, gate_rows(), validation))
    return seal(recipe, dataset, folder, chosen)


def _gate_rows(recipe: Transformer, network: Network, dataset: Dataset) -> list[Row]:
    """Each corpus gets about as many variants, since the gate must keep the hate of the small ones too."""
    chance, neighbours = random.Random(recipe.seed), neighbours_of(network.words.weight)
    rows = augment(pooled(dataset.train), dataset, recipe, chance)
    for corpus in dataset.train.values():
        rows += undenied(corpus, dataset) if recipe.adapts else []
        rows += vary(corpus, min(3 * len(corpus), _GATE_VARIANTS), neighbours, chance)
    return rows


def post_logits(bundle: Bundle, rows: Sequence[Row], dataset: Dataset) -> Tensor:
    """The classes, then the targets, of each row's first window. On the GPU where that can run the bundle."""
    runtime = open_runtime(bundle, "auto" if torch.cuda.is_available() else "cpu", "torch")
    logits = window_logits(runtime, dataset.windows(rows, bundle.manifest.window_tokens))
    return torch.from_numpy(np.array([row[: len(LABELS) + len(TARGETS)] for row in logits]))


def _calibrate(recipe: Transformer, network: Network, dataset: Dataset, bundle: Bundle) -> None:
    """Fits a temperature on validation posts, and folds it into the class head."""
    served = [name for name, use in recipe.corpora.items() if not use.own_head] or recipe.corpora
    served = [OWN] if OWN in served else served
    rows = [row for name in served for row in dataset.validation[name][:_CALIBRATION_ROWS]]
    if not rows:
        return
    logits = post_logits(bundle, rows, dataset)[:, : len(LABELS)]
    votes = torch.tensor([row.example.votes for row in rows], dtype=torch.float32)
    scales = torch.linspace(0.5, 2, 151).tolist()
    scale = min(scales, key=lambda scale: float(vote_loss(logits * scale, votes).mean()))
    log.info("Calibration multiplies the class logits by %.2f", scale)
    for parameter in (network.head.output if network.head else network.post_head).parameters():
        parameter.data[: len(LABELS)] *= scale


@torch.no_grad()
def _log_agreement(
    recipe: Transformer, network: Network, dataset: Dataset, rows: list[Row], served: list[Logits]
) -> None:
    """The bundle's own fp32 graph shares its rounded weights, so only this shows all that int8 costs."""
    sample = sorted(range(0, len(rows), len(rows) // _CALIBRATION_ROWS + 1), key=lambda at: len(rows[at].ids))
    same = 0
    for start in range(0, len(sample), recipe.batch_size):
        chosen = sample[start : start + recipe.batch_size]
        ids, mask, *_ = collate([rows[at] for at in chosen], dataset, recipe.window_tokens)
        labels = network(ids, mask).classes.argmax(-1).tolist()
        same += sum(label == served[at][: len(LABELS)].argmax() for at, label in zip(chosen, labels, strict=True))
    log.info("The bundle gives the trained network's label on %d of %d validation posts", same, len(sample))
