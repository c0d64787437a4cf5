"""The network: a BERT-shaped encoder with heads for class, target group and token rationale."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel, PreTrainedModel

from tidegate.errors import TidegateError
from tidegate.events import LABELS, TARGETS

_DROPOUT = 0.1
# Where each family keeps its layers, and in a layer: query, key, value, then the rest of `Layer`'s parts.
_FAMILIES = {
    "bert": (
        "encoder.layer",
        "attention.self.query attention.self.key attention.self.value attention.output.dense "
        "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
    ),
    "distilbert": (
        "transformer.layer",
        "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
        "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
    ),
}


class Logits(NamedTuple):
    classes: Tensor
    targets: Tensor
    rationale: Tensor
    pooled: Tensor


class Layer(nn.Module):
    def __init__(self, parts: list[Any], heads: int) -> None:
        super().__init__()
        self.heads = heads
        width = parts[0].in_features
        self.qkv = nn.Linear(width, 3 * width)
        self.qkv.weight.data = torch.cat([part.weight.data for part in parts[:3]])
        self.qkv.bias.data = torch.cat([part.bias.data for part in parts[:3]])
        self.mix: nn.Linear = parts[3]
        self.mix_norm: nn.LayerNorm = parts[4]
        self.up: nn.Linear = parts[5]
        self.down: nn.Linear = parts[6]
        self.down_norm: nn.LayerNorm = parts[7]

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        query, key, value = self.qkv(states).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # At these lengths, torch's fused attention takes twice as long to train on a CPU.
        affinity = query @ key.mT * query.shape[-1] ** -0.5
        attended = affinity.masked_fill(~mask[:, None, None], -1e4).softmax(-1) @ value
        states = self.mix_norm(states + self._drop(self.mix(attended.transpose(1, 2).flatten(2))))
        result: Tensor = self.down_norm(states + self._drop(self.down(functional.gelu(self.up(states)))))
        return result

    def _drop(self, states: Tensor) -> Tensor:
        return functional.dropout(states, _DROPOUT, self.training)


class Network(nn.Module):
    """Pooling starts as a mean and learns which tokens to weigh."""

    def __init__(self, encoder: str | PreTrainedModel, layers: list[int] | None, window_tokens: int) -> None:
        super().__init__()
        source: Any = AutoModel.from_pretrained(encoder, dtype=torch.float32) if isinstance(encoder, str) else encoder
        if source.config.model_type not in _FAMILIES:
            raise TidegateError(f"{encoder} is a {source.config.model_type}; use one of: {', '.join(_FAMILIES)}.")
        stack_name, part_names = _FAMILIES[source.config.model_type]
        stack, embeddings = source.get_submodule(stack_name), source.embeddings
        positions = embeddings.position_embeddings.weight.data[:window_tokens].clone()
        if hasattr(embeddings, "token_type_embeddings"):
            positions += embeddings.token_type_embeddings.weight.data[0]
        self.words: nn.Embedding = embeddings.word_embeddings
        self.positions = nn.Parameter(positions)
        self.norm: nn.LayerNorm = embeddings.LayerNorm
        self.layers = nn.ModuleList(
            Layer(
                [stack[at].get_submodule(name) for name in part_names.split()],
                source.config.num_attention_heads,
            )
            for at in (range(len(stack)) if layers is None else layers)
        )
        width = source.config.hidden_size
        self.token_head = nn.Linear(width, 2)  # pooling weight, rationale
        self.post_head = nn.Linear(width, len(LABELS) + len(TARGETS))
        nn.init.zeros_(self.token_head.weight)

    @property
    def blocks(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    def encode(self, ids: Tensor, mask: Tensor) -> Tensor:
        states: Tensor = self.norm(self.words(ids) + self.positions[: ids.shape[1]])
        states = functional.dropout(states, _DROPOUT, self.training)
        for layer in self.layers:
            states = layer(states, mask)
        return states

    def forward(self, ids: Tensor, mask: Tensor) -> Logits:
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=self.training and _has_bf16(ids.device)):
            states = self.encode(ids, mask).float()
        weights, rationale = self.token_head(states).unbind(-1)
        pooled = (weights.masked_fill(~mask, -1e4).softmax(-1)[..., None] * states).sum(1)
        classes, targets = self.post_head(pooled).split([len(LABELS), len(TARGETS)], -1)
        return Logits(classes, targets, rationale, pooled)


def _has_bf16(device: torch.device) -> bool:
    """Where the hardware has it, it trains three times as fast. Elsewhere it is slower."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
