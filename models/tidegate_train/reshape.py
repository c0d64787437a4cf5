"""Changes to a pretrained network before it is tuned."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from transformers import BertConfig, BertModel

from tidegate.scoring.bundle import Bundle, graph_file
from tidegate.scoring.torch_network import Weights
from tidegate_train.network import Network
from tidegate_train.quantise import observe

_RIDGE = 1e-4


@torch.no_grad()
def network_of(bundle: Bundle) -> Network:
    """From its rounded weights."""
    weights = Weights(bundle.folder / graph_file("fp32"))
    stored, (head, head_bias) = weights.encoder, weights.head
    (words, width), window = stored["words"].shape, len(stored["positions"])
    shape: dict[str, Any] = {"num_hidden_layers": len(weights.heads), "num_attention_heads": 1, "intermediate_size": 1}
    network = Network(
        BertModel(BertConfig(vocab_size=words, hidden_size=width, layer_norm_eps=weights.epsilon, **shape)),
        None,
        window,
    )
    network.words.weight.copy_(stored["words"])
    network.positions.copy_(stored["positions"])
    network.token_head, network.post_head = _linear(head[:2], head_bias[:2]), _linear(head[2:], head_bias[2:])
    norms = {"": network.norm}
    for at, layer in enumerate(network.blocks):
        layer.heads = weights.heads[at]
        norms |= {f"{at}.mix.": layer.mix_norm, f"{at}.down.": layer.down_norm}
        for name in ("qkv", "mix", "up", "down"):
            setattr(layer, name, _linear(stored[f"{at}.{name}.weight"], stored[f"{at}.{name}.bias"]))
    for name, norm in norms.items():
        norm.load_state_dict({"weight": stored[f"{name}norm.gain"], "bias": stored[f"{name}norm.bias"]})
    return network


def reinitialise(network: Network, layers: int) -> None:
    """The top layers are the ones most bound to the task that the encoder was trained for."""
    for part in network.layers[max(len(network.layers) - layers, 0) :].modules():
        if isinstance(part, nn.Linear):
            nn.init.normal_(part.weight, std=0.02)
            if part.bias is not None:
                nn.init.zeros_(part.bias)
        elif isinstance(part, nn.LayerNorm):
            part.reset_parameters()


@torch.no_grad()
def prune(network: Network, width: int, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
    """Keeps this many of each layer's feed-forward units."""
    wide = [layer for layer in network.blocks if layer.up.out_features > width]
    seen = observe(network.eval(), [layer.down for layer in wide], batches if wide else [])
    for layer in wide:
        kept, layer.down = _narrow(layer.down, seen[layer.down].products, 1, width)
        layer.up = _linear(layer.up.weight[kept], layer.up.bias[kept])


@torch.no_grad()
def prune_heads(network: Network, heads: int, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
    """Keeps this many of each layer's attention heads."""
    wide = [layer for layer in network.blocks if layer.heads > heads]
    seen = observe(network.eval(), [layer.mix for layer in wide], batches if wide else [])
    for layer in wide:
        width = layer.mix.in_features
        kept, layer.mix = _narrow(layer.mix, seen[layer.mix].products, width // layer.heads, heads)
        rows = torch.cat([kept + part * width for part in range(3)])
        layer.qkv, layer.heads = _linear(layer.qkv.weight[rows], layer.qkv.bias[rows]), heads


def _narrow(linear: nn.Linear, products: Tensor, size: int, count: int) -> tuple[Tensor, nn.Linear]:
    """Keeps the `count` groups of inputs that add most, and refits them by least squares to stand in for the rest."""
    products, weight = products.double(), linear.weight.double()
    products += _RIDGE * products.diag().mean() * torch.eye(len(products))
    # What the output loses without an input, once the others have made up for it.
    worth = weight.square().sum(0) / torch.linalg.inv(products).diag()
    groups = worth.view(-1, size).sum(1).topk(count).indices.sort().values
    kept = (groups[:, None] * size + torch.arange(size)).flatten()
    return kept, _linear(torch.linalg.solve(products[kept][:, kept], products[kept] @ weight.T).T.float(), linear.bias)


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], weight.shape[0])
    linear.load_state_dict({"weight": weight, "bias": bias})
    return linear
