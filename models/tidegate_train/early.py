"""An early exit: a small head that answers from the first layers, for windows that it finds plainly normal.

Most of what the gate passes on is harmless too. Only the CPU's graph takes the exit, since a GPU's shapes are fixed.
"""

import logging
import random
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from tidegate.events import LABELS, TARGETS
from tidegate_train.batches import bucket, collate
from tidegate_train.dataset import Dataset, Row
from tidegate_train.network import Network, mixed_precision
from tidegate_train.nodes import Graph
from tidegate_train.recipe import Transformer

log = logging.getLogger(__name__)

_UNITS = 64
_BATCH = 128
_EPOCHS = 5
_MOST_ROWS = 120_000
# Of the validation posts that the whole network gives a label, the share that may leave early.
_MISSES = {"hate": 0.0005, "offensive": 0.003}
_LEAST_BAR = 0.8

# The states at the exit, the mask, and the whole network's logits for the post and for each token.
Lesson = tuple[Tensor, Tensor, Tensor, Tensor]


class Exit(nn.Module):
    bar = 1.0
    """A window leaves when its chance of being normal is above this."""

    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.layers = layers
        self.token = nn.Linear(width, _UNITS)
        self.hidden = nn.Linear(2 * _UNITS, _UNITS)
        self.post = nn.Linear(_UNITS, len(LABELS) + len(TARGETS))
        self.rationale = nn.Linear(_UNITS, 1)

    def forward(self, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.token(states).relu() * mask[..., None]
        pooled = torch.cat([tokens.sum(1) / mask.sum(1, keepdim=True), tokens.amax(1)], 1)
        return self.post(self.hidden(pooled).relu()), self.rationale(tokens)[..., 0]

    def add_to(self, graph: Graph, states: str) -> tuple[str, str]:
        """Its logits for windows with no padding, and whether each must go on."""

        def through(name: str, inputs: str) -> str:
            weight, bias = self.get_submodule(name).parameters()
            return graph.linear(f"exit.{name}", inputs, weight.T, bias)

        tokens = graph.op("Relu", through("token", states))
        # The mean is a product, since ReduceMean's order of adding follows the batch.
        nothing = graph.op("Mul", graph.floats("ids"), graph.constant("nothing", torch.tensor(0.0)))
        even = graph.op("Unsqueeze", graph.op("Softmax", nothing), graph.axis(1))
        pools = [
            graph.op("Flatten", graph.op("MatMul", even, tokens)),
            graph.op("ReduceMax", tokens, axes=[1], keepdims=0),
        ]
        post = through("post", graph.op("Relu", through("hidden", graph.op("Concat", *pools, axis=1))))
        classes = graph.op("Slice", post, graph.axis(0), graph.axis(len(LABELS)), graph.axis(1))
        normal = graph.op("Gather", graph.op("Softmax", classes), graph.constant("zero", torch.tensor(0)), axis=1)
        doubtful = graph.op("LessOrEqual", normal, graph.constant("exit.bar", torch.tensor(self.bar)))
        return graph.op("Concat", post, graph.op("Flatten", through("rationale", tokens)), axis=1), doubtful


def train(recipe: Transformer, network: Network, dataset: Dataset, rows: Sequence[Row], held: Sequence[Row]) -> Exit:
    """Distils the whole network over `rows`, and sets the bar on `held`."""
    assert recipe.exit_after
    torch.manual_seed(recipe.seed)
    chance, early = random.Random(recipe.seed), Exit(recipe.exit_after, network.post_head.in_features)
    lessons = _lessons(recipe, network, dataset, chance.sample(rows, min(len(rows), _MOST_ROWS)))
    optimiser = torch.optim.AdamW(early.parameters(), weight_decay=0.05, fused=True)
    plan = [lesson for _ in range(_EPOCHS) for lesson in chance.sample(lessons, len(lessons))]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, len(plan) + 1, pct_start=0.1)
    for states, mask, post, rationale in plan:
        ours, marks = early(states.float(), mask)
        loss = functional.cross_entropy(ours[:, : len(LABELS)], post[:, : len(LABELS)].softmax(-1))
        for side, taught in ((ours[:, len(LABELS) :], post[:, len(LABELS) :]), (marks[mask], rationale[mask])):
            loss += 0.1 * functional.binary_cross_entropy_with_logits(side, taught.sigmoid())
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    early.bar = _bar(early, _lessons(recipe, network, dataset, held))
    return early


@torch.no_grad()
def _lessons(recipe: Transformer, network: Network, dataset: Dataset, rows: Sequence[Row]) -> list[Lesson]:
    lessons = []
    for batch in bucket(rows, _BATCH, random.Random(0)):
        ids, mask, *_ = collate(batch, dataset, recipe.window_tokens)
        with mixed_precision(ids.device, True):
            layers = [states.float() for states in network.encode(ids, mask)]
        classes, targets, rationale, _ = network.conclude(layers, mask)
        states = layers[(recipe.exit_after or 0) - 1].half()
        lessons.append((states, mask, torch.cat([classes, targets], 1), rationale))
    return lessons


@torch.no_grad()
def _bar(early: Exit, lessons: list[Lesson]) -> float:
    normal = torch.cat(
        [early(states.float(), mask)[0][:, : len(LABELS)].softmax(-1)[:, 0] for states, mask, *_ in lessons]
    )
    labels = torch.cat([post[:, : len(LABELS)].argmax(-1) for _, _, post, _ in lessons])
    flagged = ((normal[labels == LABELS.index(label)], misses) for label, misses in _MISSES.items())
    bar = max([_LEAST_BAR, *(float(chances.quantile(1 - misses)) for chances, misses in flagged if len(chances))])
    log.info(
        "Windows leave early above %.3f, as do %.0f%% of normal ones",
        bar,
        100 * (normal[labels == 0] > bar).float().mean(),
    )
    return bar
