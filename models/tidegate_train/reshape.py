"""Changes to a pretrained network before it is tuned."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from tidegate_train.network import Network
from tidegate_train.quantise import observe

_RIDGE = 1e-4


def reinitialise(network: Network, layers: int) -> None:
    """The top layers are the ones most bound to the task that the encoder was trained for."""
    for part in network.layers[max(len(network.layers) - layers, 0) :].modules():
        if isinstance(part, nn.Linear):
            nn.init.normal_(part.weight, std=0.02)
            nn.init.zeros_(part.bias)
        elif isinstance(part, nn.LayerNorm):
            part.reset_parameters()


@torch.no_grad()
def prune(network: Network, width: int, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
    """Keeps the feed-forward units that add most, and refits them by least squares to stand in for the rest."""
    wide = [layer for layer in network.blocks if layer.up.out_features > width]
    seen = observe(network.eval(), [layer.down for layer in wide], batches if wide else [])
    for layer in wide:
        products, weight = seen[layer.down].products.double(), layer.down.weight.double()
        products += _RIDGE * products.diag().mean() * torch.eye(len(products))
        # What the output loses without a unit, once the others have made up for it.
        worth = weight.square().sum(0) / torch.linalg.inv(products).diag()
        kept = worth.topk(width).indices.sort().values
        refitted = torch.linalg.solve(products[kept][:, kept], products[kept] @ weight.T).T
        layer.up = _linear(layer.up.weight[kept], layer.up.bias[kept])
        layer.down = _linear(refitted.float(), layer.down.bias)


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], weight.shape[0])
    linear.load_state_dict({"weight": weight, "bias": bias})
    return linear
