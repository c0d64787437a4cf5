"""Alonso et al. 2024: BiLSTM layers over a frozen encoder's sentence vector, in folds that are averaged."""

import copy
import logging
from itertools import pairwise
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from sklearn.model_selection import GroupKFold
from torch import Tensor, nn

from tidegate.errors import TidegateError
from tidegate.events import LABELS
from tidegate_train import traced
from tidegate_train.batches import collate
from tidegate_train.dataset import Dataset, Row, pooled
from tidegate_train.fit import best_device, vote_loss
from tidegate_train.network import mixed_precision
from tidegate_train.pipeline import Pipeline
from tidegate_train.recipe import Sentence
from tidegate_train.sealing import seal_with_thresholds

log = logging.getLogger(__name__)

_MAX_NORM = 3
_ENCODED_AT_ONCE = 128


class OneStepBiLstm(nn.Module):
    """Over a single vector, an LSTM's recurrent weights and forget gates meet only zeros, so it has none."""

    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.gates = nn.Linear(width, 3 * 2 * units)

    def forward(self, vectors: Tensor) -> Tensor:
        entry, cell, exit_ = self.gates(vectors).chunk(3, -1)
        states: Tensor = exit_.sigmoid() * (entry.sigmoid() * cell.tanh()).tanh()
        return states


class Ensemble(traced.Served):
    def __init__(self, encoder: str) -> None:
        super().__init__()
        try:
            self.encoder = SentenceTransformer(encoder, device="cpu", model_kwargs={"attn_implementation": "eager"})
        except (OSError, ValueError) as error:
            raise TidegateError(f"{encoder} cannot be loaded: {str(error).splitlines()[0]}") from None
        self.folds = nn.ModuleList()
        self.float().eval()

    def vectors(self, ids: Tensor, mask: Tensor) -> Tensor:
        """With parts of about 1. Unit vectors would start every gate shut."""
        found = self.encoder({"input_ids": ids, "attention_mask": mask.long()})["sentence_embedding"]
        return nn.functional.layer_norm(found, found.shape[-1:])

    def logits(self, ids: Tensor, mask: Tensor) -> Tensor:
        vectors = self.vectors(ids, mask)
        return self.unexplained(torch.stack([fold(vectors).softmax(-1) for fold in self.folds]).mean(0), ids)


def build(pipeline: Pipeline, recipe: Sentence, folder: Path) -> None:
    dataset = pipeline.dataset(recipe)
    traced.write(train(recipe, dataset, pipeline.checkpoint(recipe)), dataset.tokenizer, recipe.window_tokens, folder)
    seal_with_thresholds(recipe, dataset, folder)


def train(recipe: Sentence, dataset: Dataset, checkpoint: Path) -> Ensemble:
    """A killed run resumes after its last whole fold."""
    ensemble, rows = Ensemble(recipe.encoder), sorted(pooled(dataset.train), key=lambda row: len(row.ids))
    vectors, votes = _encoded(ensemble, rows, dataset, recipe.window_tokens)
    finished = torch.load(checkpoint) if checkpoint.exists() else []
    # Copies of a post stay in one fold.
    folds = GroupKFold(recipe.folds, shuffle=True, random_state=recipe.seed)
    for at, split in enumerate(folds.split(rows, groups=[row.example.text for row in rows])):
        torch.manual_seed(recipe.seed + at)
        ensemble.folds.append(fold := _classifier(recipe, vectors.shape[1]))
        if at == len(finished):
            log.info("Training fold %d of %d on %s", at + 1, recipe.folds, vectors.device)
            finished.append(_fit(recipe, fold, *((vectors[part], votes[part]) for part in split)))
            torch.save(finished, draft := checkpoint.with_suffix(".part"))
            draft.replace(checkpoint)
        fold.cpu().load_state_dict(finished[at])
    return ensemble.cpu().eval()


@torch.no_grad()
def _encoded(ensemble: Ensemble, rows: list[Row], dataset: Dataset, window_tokens: int) -> tuple[Tensor, Tensor]:
    ensemble.to(device := best_device())
    starts = range(0, len(rows), _ENCODED_AT_ONCE)
    batches = [collate(rows[at : at + _ENCODED_AT_ONCE], dataset, window_tokens) for at in starts]
    vectors = [ensemble.vectors(batch.ids.to(device), batch.mask.to(device)) for batch in batches]
    return torch.cat(vectors), torch.cat([batch.votes for batch in batches]).to(device)


def _classifier(recipe: Sentence, width: int) -> nn.Module:
    widths = [width, *(2 * units for units in recipe.lstm_units)]
    parts: list[nn.Module] = [OneStepBiLstm(given, made // 2) for given, made in pairwise(widths)]
    for given, made in pairwise(widths := [widths[-1], *recipe.dense_units]):
        parts += [nn.Linear(given, made), nn.ReLU(), nn.Dropout(recipe.dropout)]
    return nn.Sequential(*parts, nn.Linear(widths[-1], len(LABELS)))


def _fit(
    recipe: Sentence, fold: nn.Module, seen: tuple[Tensor, Tensor], held: tuple[Tensor, Tensor]
) -> dict[str, Tensor]:
    """The weights from the epoch that did best on the posts held out."""
    vectors, votes = seen
    dense = [part for part in fold.to(vectors.device).children() if isinstance(part, nn.Linear)]
    optimiser = torch.optim.AdamW(fold.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)
    least, best = torch.inf, fold.state_dict()
    for _ in range(recipe.epochs):
        fold.train()
        for batch in torch.randperm(len(vectors)).split(recipe.batch_size):
            with mixed_precision(vectors.device, True):
                logits = fold(vectors[batch])
            vote_loss(logits.float(), votes[batch]).mean().backward()
            nn.utils.clip_grad_norm_(fold.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
            for linear in dense:
                linear.weight.data.renorm_(2, 0, _MAX_NORM)
        with torch.no_grad():
            if (loss := float(vote_loss(fold.eval()(held[0]), held[1]).mean())) < least:
                least, best = loss, copy.deepcopy(fold.state_dict())
    return {name: weights.cpu() for name, weights in best.items()}
