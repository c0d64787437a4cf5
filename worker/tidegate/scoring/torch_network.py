"""A bundle's network in torch, from the tensors that its ONNX graph names."""

from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor
from torch.nn import functional

from tidegate.errors import BundleError


class Weights:
    """In floats. The head gives each token's pooling weight and rationale, then its classes and targets."""

    def __init__(self, file: Path) -> None:
        graph = onnx.load(file).graph
        stored = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in graph.initializer}
        found = [(attribute.name, attribute) for node in graph.node for attribute in node.attribute]
        self.heads = [attribute.i for name, attribute in found if name == "num_heads"]
        if not self.heads or "heads.weight" not in stored:
            raise BundleError(f"{file} is not a BERT-shaped transformer with the usual head, so torch cannot load it.")
        self.epsilon = next(attribute.f for name, attribute in found if name == "epsilon")
        tensors = {name: each for name, each in stored.items() if name.endswith(("gain", "bias", "positions"))}
        tensors["words"] = stored["words"] * stored["words.scale"]
        tensors |= {name[:-5] + "weight": _matrix(stored, name[:-5]) for name in stored if name.endswith(".steps")}
        self.encoder = tensors
        self.head = stored["heads.weight"].T.contiguous(), stored["heads.bias"]


class Network:
    """Takes and gives what the graph does. Nothing in it waits for the device, so a CUDA graph can record it."""

    def __init__(self, file: Path, device: torch.device, dtype: torch.dtype) -> None:
        stored = Weights(file)
        self._heads, self._epsilon = stored.heads, stored.epsilon
        self._tensors = {name: each.to(device, dtype) for name, each in stored.encoder.items()}
        self._head = [each.to(device) for each in stored.head]

    def __call__(self, ids: Tensor, lengths: Tensor) -> Tensor:
        places = torch.arange(ids.shape[1], device=ids.device)
        mask, positions = places < lengths[:, None], self._tensors["positions"]
        words = functional.embedding(ids, self._tensors["words"])
        states = self._norm("", words + positions[: ids.shape[1]])
        for at, heads in enumerate(self._heads):
            query, key, value = self._linear(f"{at}.qkv.", states).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query, key, value, mask[:, None, None])
            states = self._norm(f"{at}.mix.", states + self._linear(f"{at}.mix.", attended.transpose(1, 2).flatten(2)))
            inner = functional.gelu(self._linear(f"{at}.up.", states))
            states = self._norm(f"{at}.down.", states + self._linear(f"{at}.down.", inner))
        by_token = functional.linear(states.float(), *self._head)
        weights = by_token[..., 0].masked_fill(~mask, -1e4).softmax(-1)
        return torch.cat([(weights[..., None] * by_token[..., 2:]).sum(1), by_token[..., 1]], 1)

    def _linear(self, name: str, states: Tensor) -> Tensor:
        return functional.linear(states, self._tensors[f"{name}weight"], self._tensors[f"{name}bias"])

    def _norm(self, name: str, states: Tensor) -> Tensor:
        gain, bias = self._tensors[f"{name}norm.gain"], self._tensors[f"{name}norm.bias"]
        return functional.layer_norm(states, gain.shape, gain, bias, self._epsilon)


def _matrix(stored: dict[str, Tensor], name: str) -> Tensor:
    matrix = stored[f"{name}weight"] * stored[f"{name}weight_scale"] * stored[f"{name}steps"][:, None]
    if f"{name}outliers" in stored:
        matrix[stored[f"{name}outliers"]] += stored[f"{name}outlier_weight"]
    return matrix.T.contiguous()
