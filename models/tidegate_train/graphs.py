"""Writes a network as fused ONNX graphs, one a precision, over a single file of int8 weights.

Each takes `ids` [window, token] and `lengths` [window]. It gives `logits` [window, 10 + token]: the
classes, the targets, then each token's rationale.
"""

from pathlib import Path
from typing import Any, get_args

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from tidegate.scoring.bundle import WEIGHTS, Precision, graph_file
from tidegate_train.network import Layer, Network
from tidegate_train.quantise import QuantisedLinear

_FUSED = "com.microsoft"
_PAGE_BYTES = 4096


def write_graphs(network: Network, linears: dict[str, QuantisedLinear], folder: Path) -> None:
    store = _Store()
    for precision in get_args(Precision):
        model = _Graph(store, precision, linears).build(network)
        (folder / graph_file(precision)).write_bytes(model.SerializeToString())
    (folder / WEIGHTS).write_bytes(store.data)


class _Store:
    """The weights file. A tensor that several graphs use is in it once."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._tensors: dict[str, TensorProto] = {}

    def tensor(self, name: str, array: NDArray[Any]) -> TensorProto:
        if name not in self._tensors:
            tensor = self._tensors[name] = numpy_helper.from_array(array, name)
            if array.nbytes >= 256:
                self.data += bytes(-len(self.data) % _PAGE_BYTES)
                onnx.external_data_helper.set_external_data(tensor, WEIGHTS, len(self.data), array.nbytes)
                self.data += tensor.raw_data
                tensor.ClearField("raw_data")
        return self._tensors[name]


class _Graph:
    def __init__(self, store: _Store, precision: Precision, linears: dict[str, QuantisedLinear]) -> None:
        self._store = store
        self._precision = precision
        self._linears = linears
        self._nodes: list[onnx.NodeProto] = []
        self._tensors: dict[str, TensorProto] = {}

    def build(self, network: Network) -> onnx.ModelProto:
        places = self._op(
            "Range", self._constant("zero", np.int64(0)), self._width(), self._constant("one", np.int64(1))
        )
        states = self._embed(network, places)
        for index, layer in enumerate(network.blocks):
            states = self._layer(str(index), layer, states)
        self._nodes.append(helper.make_node("Concat", self._heads(network, states, places), ["logits"], axis=1))
        graph = helper.make_graph(
            self._nodes,
            "tidegate",
            [
                helper.make_tensor_value_info("ids", TensorProto.INT32, ["window", "token"]),
                helper.make_tensor_value_info("lengths", TensorProto.INT32, ["window"]),
            ],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["window", "logit"])],
            list(self._tensors.values()),
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def _width(self) -> str:
        return self._op("Gather", self._op("Shape", "ids"), self._constant("one", np.int64(1)))

    def _embed(self, network: Network, places: str) -> str:
        words = network.words.weight.detach()
        scale = words.abs().amax(1, keepdim=True).clamp(min=1e-8) / 127
        rows = self._op("Gather", self._constant("words", (words / scale).round().to(torch.int8)), "ids")
        scales = self._op("Gather", self._constant("words.scale", scale), "ids")
        vectors = self._op("Mul", self._op("Cast", rows, to=TensorProto.FLOAT), scales)
        placed = self._op("Add", vectors, self._op("Gather", self._constant("positions", network.positions), places))
        gain, bias = (
            self._constant("norm.gain", network.norm.weight),
            self._constant("norm.bias", network.norm.bias),
        )
        return self._narrow(self._op("LayerNormalization", placed, gain, bias, epsilon=network.norm.eps))

    def _layer(self, name: str, layer: Layer, states: str) -> str:
        parts = self._split("Split", [self._linear(f"{name}.qkv", states)], 3, axis=-1)
        attended = self._op("MultiHeadAttention", *parts, "", "lengths", domain=_FUSED, num_heads=layer.heads)
        states = self._add_and_norm(f"{name}.mix", layer.mix_norm, self._linear(f"{name}.mix", attended), states)
        inner = self._op("Gelu", self._linear(f"{name}.up", states), domain=_FUSED)
        return self._add_and_norm(f"{name}.down", layer.down_norm, self._linear(f"{name}.down", inner), states)

    def _linear(self, name: str, inputs: str) -> str:
        linear, result = self._linears[name], self._rounded_linear(name, inputs)
        if not linear.outliers.size:
            return result
        outliers = self._op("Gather", inputs, self._constant(f"{name}.outliers", linear.outliers), axis=2)
        weight = self._narrow(self._constant(f"{name}.outlier_weight", linear.outlier_weight))
        return self._op("Add", result, self._op("MatMul", outliers, weight))

    def _rounded_linear(self, name: str, inputs: str) -> str:
        linear = self._linears[name]
        steps, weight, scale, bias = (
            self._constant(f"{name}.{part}", getattr(linear, part))
            for part in ("steps", "weight", "weight_scale", "bias")
        )
        if self._precision == "int8":
            unit, zero = (
                self._constant("unit", np.float32(1)),
                self._constant(f"{name}.zero", np.uint8(linear.zero)),
            )
            quantised = self._op("QuantizeLinear", self._op("Mul", inputs, steps), unit, zero)
            return self._op("MatMulIntegerToFloat", quantised, weight, unit, scale, zero, "", bias, domain=_FUSED)
        # All of this is constant, so the runtime folds it into one float matrix as it loads.
        matrix = self._op("Mul", self._op("Cast", weight, to=TensorProto.FLOAT), scale)
        matrix = self._op("Mul", matrix, self._op("Unsqueeze", steps, self._axis(1)))
        return self._op("Add", self._op("MatMul", inputs, self._narrow(matrix)), self._narrow(bias))

    def _add_and_norm(self, name: str, norm: nn.LayerNorm, update: str, states: str) -> str:
        gain = self._narrow(self._constant(f"{name}.norm.gain", norm.weight))
        bias = self._narrow(self._constant(f"{name}.norm.bias", norm.bias))
        return self._op("LayerNormalization", self._op("Add", update, states), gain, bias, epsilon=norm.eps)

    def _heads(self, network: Network, states: str, places: str) -> list[str]:
        """The post's head is linear, so it runs on each token, and its outputs are pooled."""
        heads = (network.token_head, network.post_head)
        weight = self._constant("heads.weight", torch.cat([head.weight for head in heads]).T)
        bias = self._constant("heads.bias", torch.cat([head.bias for head in heads]))
        by_token = self._op("Add", self._op("MatMul", self._op("Cast", states, to=TensorProto.FLOAT), weight), bias)
        sizes = self._constant("heads.sizes", np.array([1, 1, network.post_head.out_features]))
        attention, rationale, post = self._split(
            "Split", [self._op("Transpose", by_token, perm=[0, 2, 1]), sizes], 3, axis=1
        )
        lengths = self._op("Cast", self._op("Unsqueeze", "lengths", self._axis(1, 2)), to=TensorProto.INT64)
        masked = self._op(
            "Where", self._op("Less", places, lengths), attention, self._constant("never", np.float32(-1e4))
        )
        # Not ReduceSum, whose order of adding follows a row's address, and so its place in the batch.
        pooled = self._op("MatMul", post, self._op("Transpose", self._op("Softmax", masked, axis=-1), perm=[0, 2, 1]))
        return [self._op("Squeeze", pooled, self._axis(2)), self._op("Squeeze", rationale, self._axis(1))]

    def _narrow(self, value: str) -> str:
        return self._op("Cast", value, to=TensorProto.FLOAT16) if self._precision == "fp16" else value

    def _axis(self, *axes: int) -> str:
        return self._constant(f"axes{axes}", np.array(axes))

    def _constant(self, name: str, value: Any) -> str:
        array = value.detach().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
        self._tensors[name] = self._store.tensor(name, array)
        return name

    def _op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self._split(kind, list(inputs), 1, **attributes)[0]

    def _split(self, kind: str, inputs: list[str], count: int, **attributes: Any) -> list[str]:
        outputs = [f"{kind}_{len(self._nodes)}_{index}" for index in range(count)]
        self._nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs
