"""Distils the transformer into the gate."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tidegate.events import LABELS
from tidegate.scoring.batcher import Window

_WIDTH = 64
_EPOCHS = 7
_REFIT_EPOCHS = 3
_STORED_UNIT = 32
_MIN_STEPS = 300
_BATCH = 1_024


class _Gate(nn.Module):
    def __init__(self, words: Tensor) -> None:
        super().__init__()
        self.words = (words - words.mean(0)) / words.std(0)
        self.project = nn.Sequential(nn.Linear(words.shape[1], 256), nn.GELU(), nn.Linear(256, _WIDTH))
        self.hidden = nn.Linear(2 * _WIDTH, _WIDTH)
        self.output = nn.Linear(_WIDTH, len(LABELS))
        self.start = torch.zeros(len(words), _WIDTH)

    @torch.no_grad()
    def continue_from(self, file: Path) -> None:
        """Its table stays, and the projection learns only a change to it."""
        with np.load(file) as arrays:
            stored = {name: torch.tensor(array) for name, array in arrays.items()}
        self.start = stored["table"] / _STORED_UNIT
        self.hidden.load_state_dict({"weight": stored["hidden"] * _STORED_UNIT, "bias": stored["hidden_bias"]})
        self.output.load_state_dict({"weight": stored["output"], "bias": stored["output_bias"]})
        for parameter in self.project[-1].parameters():
            parameter.zero_()

    def forward(self, tokens: Tensor, offsets: Tensor) -> Tensor:
        distinct, places = tokens.unique(return_inverse=True)
        table = self.start[distinct] + self.project(self.words[distinct])
        pooled = [functional.embedding_bag(places, table, offsets, mode=mode) for mode in ("mean", "max")]
        logits: Tensor = self.output(self.hidden(torch.cat(pooled, -1)).relu())
        return logits


def train(
    words: Tensor, windows: Sequence[Window], taught: Tensor, seed: int, file: Path, earlier: Path | None
) -> None:
    """`words` are the frozen word embeddings, and `taught` the transformer's class logits for each window."""
    torch.manual_seed(seed)
    gate, rows = _Gate(words.detach()), [torch.tensor(window) for window in windows]
    if earlier:
        gate.continue_from(earlier)
    epochs = _REFIT_EPOCHS if earlier else max(_EPOCHS, _MIN_STEPS * _BATCH // max(len(rows), _BATCH))
    plan = [batch for _ in range(epochs) for batch in torch.randperm(len(rows)).split(_BATCH)]
    optimiser = torch.optim.AdamW(gate.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-4 if earlier else 5e-3, len(plan) + 1, pct_start=0.1)
    for batch in plan:
        chosen = [rows[at] for at in batch.tolist()]
        lengths = torch.tensor([len(row) for row in chosen])
        logits = gate(torch.cat(chosen), lengths.cumsum(0) - lengths)
        functional.cross_entropy(logits, taught[batch].softmax(-1)).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    _save(gate, file)


@torch.no_grad()
def _save(gate: _Gate, file: Path) -> None:
    """The projection folds into a table of bytes, and the table's scales into the layer after it."""
    table = gate.start + gate.project(gate.words)
    scale = table.abs().amax(0) / 127
    np.savez(
        file,
        table=(table / scale).round().to(torch.int8).numpy(),
        hidden=(gate.hidden.weight * scale.repeat(2)).numpy(),
        hidden_bias=gate.hidden.bias.detach().numpy(),
        output=gate.output.weight.detach().numpy(),
        output_bias=gate.output.bias.detach().numpy(),
    )
