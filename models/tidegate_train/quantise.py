"""Static int8: scales are fixed at export, so a post's scores cannot depend on its batch."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tidegate_train.network import Network

# Full-range signed weights can saturate on AVX2 without VNNI, so weights take seven bits.
_WEIGHT_LEVELS = 63
_DAMPING = 0.01
_BLOCK = 128
_SMOOTHING = 0.6
_OUTLIER_TIMES = 3


@dataclass(frozen=True)
class QuantisedLinear:
    """`y = (round(x * steps) + zero, clipped to a byte, - zero) @ weight * weight_scale + bias`,
    plus `x[outliers] @ outlier_weight`, which stays in floats."""

    steps: NDArray[np.float32]
    zero: int
    weight: NDArray[np.int8]
    weight_scale: NDArray[np.float32]
    bias: NDArray[np.float32]
    outliers: NDArray[np.int64]
    outlier_weight: NDArray[np.float32]


class Inputs:
    """What one linear layer is given over the calibration posts."""

    def __init__(self, width: int) -> None:
        self.low, self.high = torch.zeros(width), torch.zeros(width)
        self.products = torch.zeros(width, width)

    def see(self, inputs: Tensor) -> None:
        self.low, self.high = self.low.minimum(inputs.amin(0)), self.high.maximum(inputs.amax(0))
        self.products += inputs.T @ inputs


@torch.no_grad()
def observe(
    network: Network, linears: Iterable[nn.Linear], batches: Iterable[tuple[Tensor, Tensor]]
) -> dict[nn.Module, Inputs]:
    """Runs batches of ids and masks through the encoder."""
    seen: dict[nn.Module, Inputs] = {part: Inputs(part.in_features) for part in linears}
    mask = torch.empty(0)
    hooks = [part.register_forward_pre_hook(lambda part, given: seen[part].see(given[0][mask])) for part in seen]
    for ids, mask in batches:
        network.encode(ids, mask)
    for hook in hooks:
        hook.remove()
    return seen


@torch.no_grad()
def quantise(network: Network, batches: Iterable[tuple[Tensor, Tensor]]) -> dict[str, QuantisedLinear]:
    """Every linear layer of the encoder, by module name."""
    linears = {name: part for name, part in network.layers.named_modules() if isinstance(part, nn.Linear)}
    seen = observe(network, linears.values(), batches)
    return {name: _quantise_linear(part, seen[part]) for name, part in linears.items()}


def _quantise_linear(linear: nn.Linear, inputs: Inputs) -> QuantisedLinear:
    """Clipping would destroy the channels that reach far. As in SmoothQuant (Xiao et al. 2023), each gets
    its own step size, and the weights make up the difference. The odd one far past the rest is left out."""
    reach = inputs.high.maximum(-inputs.low).clamp(min=1e-3)
    strength = linear.weight.square().mean(0).sqrt().clamp(min=1e-5)
    usual = reach * strength <= _OUTLIER_TIMES * (reach * strength).quantile(0.98)
    shrink = reach**_SMOOTHING / strength ** (1 - _SMOOTHING)
    low, high = (inputs.low / shrink)[usual].min(), (inputs.high / shrink)[usual].max()
    steps = 255 / (high - low) / shrink
    weight, steps = (linear.weight * usual / steps).T, steps * usual
    scale = weight.abs().amax(0).clamp(min=1e-12) / _WEIGHT_LEVELS
    rounded = _round_with_feedback(weight / scale, inputs.products * steps * steps[:, None])
    return QuantisedLinear(
        steps.numpy(),
        round(float(-255 * low / (high - low))),
        rounded.to(torch.int8).contiguous().numpy(),
        scale.numpy(),
        linear.bias.detach().numpy(),
        np.flatnonzero(~usual.numpy()),
        linear.weight[:, ~usual].T.contiguous().numpy(),
    )


def _round_with_feedback(weight: Tensor, products: Tensor) -> Tensor:
    """Rounds one input's weights at a time, and lets correlated inputs absorb the error (GPTQ, Frantar
    et al. 2023)."""
    weight, products = weight.clone(), products.double()
    products += _DAMPING * products.diag().mean() * torch.eye(len(products))
    spread = torch.linalg.cholesky(torch.linalg.inv(products), upper=True).float()
    for start in range(0, len(weight), _BLOCK):
        end = min(start + _BLOCK, len(weight))
        errors = torch.empty(end - start, weight.shape[1])
        for row in range(start, end):
            rounded = weight[row].round().clamp(-_WEIGHT_LEVELS, _WEIGHT_LEVELS)
            errors[row - start] = (weight[row] - rounded) / spread[row, row]
            weight[row] = rounded
            weight[row + 1 : end] -= spread[row, row + 1 : end, None] * errors[row - start]
        weight[end:] -= spread[start:end, end:].T @ errors
    return weight
