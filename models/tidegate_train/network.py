"""The network: an encoder with heads for class, target group and token rationale."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel, PreTrainedModel

from tidegate.errors import TidegateError
from tidegate.events import LABELS, TARGETS
from tidegate_train.heads import HEADS

_DROPOUT = 0.1
# Where each family keeps its layers, and in a layer: query, key, value, then the rest of `Layer`'s parts.
_BERT = (
    "encoder.layer",
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
)
_FAMILIES = {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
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
    """Pooling starts as a mean and learns which tokens to weigh.

    An encoder of BERT's shape is taken apart into `Layer`s, which can be pruned and quantised. Any other is kept whole.
    """

    def __init__(
        self, encoder: str | PreTrainedModel, layers: list[int] | None, window_tokens: int, head: str = "pooled"
    ) -> None:
        super().__init__()
        source: Any = _load(encoder) if isinstance(encoder, str) else encoder
        config = source.config
        self.words: nn.Embedding = source.get_input_embeddings()
        plain = getattr(config, "hidden_act", getattr(config, "activation", "")) == "gelu"
        self.whole = None if plain and config.model_type in _FAMILIES else source
        if self.whole:
            self.layers = max((part for part in source.modules() if isinstance(part, nn.ModuleList)), key=len)
        else:
            self._take_apart(source, layers, window_tokens)
        self.token_head = nn.Linear(config.hidden_size, 2)  # pooling weight, rationale
        self.post_head = nn.Linear(config.hidden_size, len(LABELS) + len(TARGETS))
        nn.init.zeros_(self.token_head.weight)
        depth = config.num_hidden_layers if self.whole else len(self.layers)
        self.head = HEADS[head](config.hidden_size, depth) if head in HEADS else None

    def _take_apart(self, source: Any, layers: list[int] | None, window_tokens: int) -> None:
        stack_name, part_names = _FAMILIES[source.config.model_type]
        stack, embeddings = source.get_submodule(stack_name), source.embeddings
        if layers is not None and not (layers and set(layers) <= set(range(len(stack)))):
            raise TidegateError(f"The encoder's layers are 0 to {len(stack) - 1}, so it cannot keep {layers}.")
        # RoBERTa counts positions from after its padding token.
        padding = embeddings.position_embeddings.padding_idx
        positions = embeddings.position_embeddings.weight.data[0 if padding is None else padding + 1 :]
        if len(positions) < window_tokens:
            raise TidegateError(f"The encoder reads {len(positions)} tokens at most. Lower window_tokens.")
        self.positions = nn.Parameter(positions[:window_tokens].clone())
        if hasattr(embeddings, "token_type_embeddings"):
            self.positions.data += embeddings.token_type_embeddings.weight.data[0]
        self.norm: nn.LayerNorm = embeddings.LayerNorm
        self.layers = nn.ModuleList(
            Layer([stack[at].get_submodule(name) for name in part_names.split()], source.config.num_attention_heads)
            for at in layers or range(len(stack))
        )

    @property
    def blocks(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    def encode(self, ids: Tensor, mask: Tensor) -> list[Tensor]:
        """Each layer's output."""
        if self.whole:
            found = self.whole(input_ids=ids.long(), attention_mask=mask.long(), output_hidden_states=True)
            return [*found.hidden_states[1:-1], found.last_hidden_state]
        states = self.norm(self.words(ids) + self.positions[: ids.shape[1]])
        outputs = [functional.dropout(states, _DROPOUT, self.training)]
        for layer in self.layers:
            outputs.append(layer(outputs[-1], mask))
        return outputs[1:]

    def forward(self, ids: Tensor, mask: Tensor) -> Logits:
        with mixed_precision(ids.device, self.training):
            layers = [states.float() for states in self.encode(ids, mask)]
        return self.conclude(layers, mask)

    def conclude(self, layers: list[Tensor], mask: Tensor) -> Logits:
        weights, rationale = self.token_head(layers[-1]).unbind(-1)
        pooled = (weights.masked_fill(~mask, -1e4).softmax(-1)[..., None] * layers[-1]).sum(1)
        classes, targets = self.post_head(pooled).split([len(LABELS), len(TARGETS)], -1)
        return Logits(self.head(layers, mask) if self.head else classes, targets, rationale, pooled)


def _load(encoder: str) -> Any:
    try:
        source = AutoModel.from_pretrained(
            encoder, dtype=torch.float32, attn_implementation="eager", trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise TidegateError(f"{encoder} cannot be loaded: {str(error).splitlines()[0]}") from None
    if source.config.is_encoder_decoder:
        raise TidegateError(f"{encoder} is not an encoder alone.")
    return source


def mixed_precision(device: torch.device, wanted: bool) -> torch.autocast:
    """Where the hardware has bf16, it trains three times as fast. Elsewhere it is slower."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, wanted and torch.cuda.is_bf16_supported(False))
    return torch.autocast("cpu", torch.bfloat16, wanted and bool(torch.cpu.get_capabilities().get("avx512_bf16")))
