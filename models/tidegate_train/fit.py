"""The training loop. It saves as it goes, and a killed run resumes where it was."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from tidegate.events import LABELS, TARGETS
from tidegate_train.batches import UNKNOWN, Batch, collate, plan_epoch
from tidegate_train.dataset import Dataset, Row
from tidegate_train.network import Network
from tidegate_train.recipe import Transformer

log = logging.getLogger(__name__)

_SAVE_EVERY_S = 60
_TEMPERATURE = 2
# The classes in each set of `Votes`.
_VOTE_SETS = torch.tensor([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1]]).log()


class Learner(nn.Module):
    """The network with the parts that only training has."""

    def __init__(self, recipe: Transformer, network: Network) -> None:
        super().__init__()
        self.recipe = recipe
        self.network = network
        self.own_heads = nn.Linear(network.post_head.in_features, len(recipe.corpora) * len(LABELS))
        nn.init.zeros_(self.own_heads.weight)
        nn.init.zeros_(self.own_heads.bias)

    def loss(self, rows: Sequence[Row], batch: Batch) -> Tensor:
        names, device = list(self.recipe.corpora), batch.ids.device
        uses = [self.recipe.corpora[row.corpus] for row in rows]
        logits = self.network(batch.ids, batch.mask)
        corrections = self.own_heads(logits.pooled).unflatten(-1, (len(names), -1))
        own = corrections[range(len(rows)), [names.index(row.corpus) for row in rows]]
        own = own * torch.tensor([[use.own_head] for use in uses], device=device)
        classes, targets = vote_loss(logits.classes + own, batch.votes), batch.targets
        if smoothing := self.recipe.label_smoothing:
            even = -(logits.classes + own).log_softmax(-1).mean(-1) * batch.votes.sum(-1)
            classes = (1 - smoothing) * classes + smoothing * even
        if self.recipe.teacher or self.recipe.adapts:
            taught_classes, taught_targets = batch.taught.split([len(LABELS), len(TARGETS)], -1)
            unlabelled = batch.votes.sum(-1) == 0
            share = torch.where(unlabelled, 1, self.recipe.teacher_share) * ~taught_classes[:, 0].isnan()
            classes = (1 - share) * classes + share * _soft_loss(logits.classes, taught_classes.nan_to_num())
            targets = torch.where(targets == UNKNOWN, taught_targets.sigmoid().nan_to_num(UNKNOWN), targets)
        classes = (classes * torch.tensor([use.weight for use in uses], device=device)).mean()
        side = _masked_bce(logits.targets, targets) + _masked_bce(logits.rationale, batch.rationale)
        total: Tensor = classes + 0.5 * side + 0.02 * own.square().mean()
        return total

    def optimiser(self) -> torch.optim.Optimizer:
        network, rate, decay = self.network, self.recipe.learning_rate, self.recipe.layer_decay
        heads = nn.ModuleList(filter(None, [network.token_head, network.post_head, self.own_heads, network.head]))
        placed = {*heads.parameters(), *network.layers.parameters(), network.words.weight}
        rest = [parameter for parameter in network.parameters() if parameter not in placed]
        tiers = [rest, *(layer.parameters() for layer in network.layers)]
        groups = [{"params": tier, "lr": rate * decay**depth} for depth, tier in enumerate(reversed(tiers))]
        groups.append({"params": heads.parameters(), "lr": 4 * rate})
        return torch.optim.AdamW(groups, weight_decay=self.recipe.weight_decay, fused=True)

    def word_optimiser(self) -> torch.optim.Optimizer | None:
        """It steps only the words of the batch: stepping them all would cost more than the rest of the network."""
        words, rate = self.network.words, self.recipe.word_learning_rate
        words.sparse = True
        words.requires_grad_(rate is not None)
        return torch.optim.SparseAdam(words.parameters(), rate) if rate else None


def vote_loss(logits: Tensor, votes: Tensor) -> Tensor:
    """Cross-entropy by row, where a vote may be for a set of classes."""
    by_set = (logits.log_softmax(-1)[:, None] + _VOTE_SETS.to(logits.device)).logsumexp(-1)
    return -(votes * by_set).sum(-1)


def _soft_loss(logits: Tensor, taught: Tensor) -> Tensor:
    """Softened, so that the order of the classes that the teacher finds unlikely is learnt too."""
    ours, theirs = ((part / _TEMPERATURE).log_softmax(-1) for part in (logits, taught))
    return _TEMPERATURE**2 * (theirs.exp() * (theirs - ours)).sum(-1)


def _masked_bce(logits: Tensor, truth: Tensor) -> Tensor:
    known = truth != UNKNOWN
    losses = functional.binary_cross_entropy_with_logits(logits, truth.clamp(min=0), reduction="none")
    return (losses * known).sum() / known.sum().clamp(min=1)


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def _pace(recipe: Transformer, step: int, steps: int) -> float:
    warm_up = recipe.warm_up_share * steps
    left = min(1, (steps - step) / (steps - warm_up))
    return min((step + 1) / warm_up, left if recipe.schedule == "linear" else (1 - math.cos(math.pi * left)) / 2)


def fit(recipe: Transformer, network: Network, dataset: Dataset, checkpoint: Path) -> Network:
    """Uses CUDA when there is one. Returns the network on the CPU, ready to export."""
    device = best_device()
    learner = Learner(recipe, network).to(device).train()
    optimiser = learner.optimiser()
    plan = [rows for epoch in range(recipe.epochs) for rows in plan_epoch(dataset, recipe, epoch)]
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _pace(recipe, step, len(plan)))
    saved = {"learner": learner, "optimiser": optimiser, "schedule": schedule}
    words = learner.word_optimiser()
    if words:
        saved["words"] = words
    if checkpoint.exists():
        for name, state in torch.load(checkpoint, map_location=device).items():
            saved[name].load_state_dict(state)  # type: ignore[attr-defined]
    log.info("Training %s on %s from step %d of %d", recipe.name, device, schedule.last_epoch, len(plan))

    since, losses = time.monotonic(), []
    for step in range(schedule.last_epoch, len(plan)):
        torch.manual_seed(recipe.seed + step)
        batch = collate(plan[step], dataset, recipe.window_tokens)
        loss = learner.loss(plan[step], Batch(*(part.to(device) for part in batch)))
        loss.backward()
        if words:
            words.param_groups[0]["lr"] = words.defaults["lr"] * schedule.lr_lambdas[0](step)
            words.step()
            words.zero_grad()
        nn.utils.clip_grad_norm_(learner.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        losses.append(loss.item())
        elapsed_s, left = time.monotonic() - since, len(plan) - step - 1
        if elapsed_s > _SAVE_EVERY_S or not left:
            draft = checkpoint.with_suffix(".part")
            torch.save({name: part.state_dict() for name, part in saved.items()}, draft)  # type: ignore[attr-defined]
            draft.replace(checkpoint)
            mean, minutes = sum(losses) / len(losses), left * elapsed_s / len(losses) / 60
            log.info("Step %d of %d: loss %.3f, %.0f minutes left", step + 1, len(plan), mean, minutes)
            since, losses = time.monotonic(), []
    return learner.network.cpu().eval()
