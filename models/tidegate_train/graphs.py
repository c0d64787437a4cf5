"""Writes a BERT-shaped network as fused ONNX graphs, one a precision, over a single file of int8 weights."""

from pathlib import Path
from typing import get_args

import numpy as np
import onnx
import torch
from onnx import TensorProto
from torch import nn

from tidegate.events import LABELS
from tidegate.scoring.bundle import Precision
from tidegate_train.early import Exit
from tidegate_train.network import Layer, Network
from tidegate_train.nodes import FUSED, Graph, save
from tidegate_train.quantise import QuantisedLinear


def write_graphs(
    network: Network, linears: dict[str, QuantisedLinear], folder: Path, early: Exit | None = None
) -> None:
    """The int8 graph is the CPU's: it takes no padding, and it alone has the early exit."""
    graphs = {precision: _Encoder(precision, network, linears) for precision in get_args(Precision)}
    save({name: graph.build(early if name == "int8" else None) for name, graph in graphs.items()}, folder)


class _Encoder(Graph):
    def __init__(self, precision: Precision, network: Network, linears: dict[str, QuantisedLinear]) -> None:
        super().__init__()
        self._precision = precision
        self._network = network
        self._linears = linears

    def build(self, early: Exit | None) -> onnx.ModelProto:
        places = self.op("Range", self.constant("zero", np.int64(0)), self._width(), self.constant("one", np.int64(1)))
        outputs = self._layers([self._embed(self._network, places)], early.layers if early else None)
        if not early:
            return self.model(*self._heads(self._network, outputs[1:], places, "lengths"))
        logits, doubtful = early.add_to(self, outputs[-1])
        rows = self.op("Transpose", self.op("NonZero", doubtful))
        with self.branch("on.") as on:
            outputs = self._layers([*outputs[:-1], self.op("GatherND", outputs[-1], rows)], None)
            parts = self._heads(self._network, outputs[1:], places, self.op("GatherND", "lengths", rows))
            self.op("ScatterND", logits, rows, self.op("Concat", *parts, axis=1))
        with self.branch("out.") as out:
            self.op("Identity", logits)
        any_left = self.op("Cast", self.op("Size", rows), to=TensorProto.BOOL)
        return self.model(self.op("If", any_left, then_branch=on, else_branch=out))

    def _layers(self, outputs: list[str], end: int | None) -> list[str]:
        """The embeddings and each layer's output, carried on as far as `end`."""
        for at, layer in list(enumerate(self._network.blocks))[len(outputs) - 1 : end]:
            outputs.append(self._layer(str(at), layer, outputs[-1]))
        return outputs

    def _width(self) -> str:
        return self.op("Gather", self.op("Shape", "ids"), self.constant("one", np.int64(1)))

    def _embed(self, network: Network, places: str) -> str:
        words = network.words.weight.detach()
        scale = words.abs().amax(1, keepdim=True).clamp(min=1e-8) / 127
        rows = self.op("Gather", self.constant("words", (words / scale).round().to(torch.int8)), "ids")
        scales = self.op("Gather", self.constant("words.scale", scale), "ids")
        vectors = self.op("Mul", self.op("Cast", rows, to=TensorProto.FLOAT), scales)
        placed = self.op("Add", vectors, self.op("Gather", self.constant("positions", network.positions), places))
        gain, bias = (
            self.constant("norm.gain", network.norm.weight),
            self.constant("norm.bias", network.norm.bias),
        )
        return self._narrow(self.op("LayerNormalization", placed, gain, bias, epsilon=network.norm.eps))

    def _layer(self, name: str, layer: Layer, states: str) -> str:
        parts = self.ops("Split", [self._linear(f"{name}.qkv", states)], 3, axis=-1)
        # With no mask, the CPU takes a quicker kernel.
        mask = () if self._precision == "int8" else ("", "lengths")
        attended = self.op("MultiHeadAttention", *parts, *mask, domain=FUSED, num_heads=layer.heads)
        states = self._add_and_norm(f"{name}.mix", layer.mix_norm, self._linear(f"{name}.mix", attended), states)
        inner = self.op("Gelu", self._linear(f"{name}.up", states), domain=FUSED)
        return self._add_and_norm(f"{name}.down", layer.down_norm, self._linear(f"{name}.down", inner), states)

    def _linear(self, name: str, inputs: str) -> str:
        linear, result = self._linears[name], self._rounded_linear(name, inputs)
        if not linear.outliers.size:
            return result
        outliers = self.op("Gather", inputs, self.constant(f"{name}.outliers", linear.outliers), axis=2)
        weight = self._narrow(self.constant(f"{name}.outlier_weight", linear.outlier_weight))
        return self.op("Add", result, self.op("MatMul", outliers, weight))

    def _rounded_linear(self, name: str, inputs: str) -> str:
        linear = self._linears[name]
        steps, weight, scale, bias = (
            self.constant(f"{name}.{part}", getattr(linear, part))
            for part in ("steps", "weight", "weight_scale", "bias")
        )
        if self._precision == "int8":
            unit, zero = (
                self.constant("unit", np.float32(1)),
                self.constant(f"{name}.zero", np.uint8(linear.zero)),
            )
            quantised = self.op("QuantizeLinear", self.op("Mul", inputs, steps), unit, zero)
            return self.op("MatMulIntegerToFloat", quantised, weight, unit, scale, zero, "", bias, domain=FUSED)
        # All of this is constant, so the runtime folds it into one float matrix as it loads.
        matrix = self.op("Mul", self.op("Cast", weight, to=TensorProto.FLOAT), scale)
        matrix = self.op("Mul", matrix, self.op("Unsqueeze", steps, self.axis(1)))
        return self.op("Add", self.op("MatMul", inputs, self._narrow(matrix)), self._narrow(bias))

    def _add_and_norm(self, name: str, norm: nn.LayerNorm, update: str, states: str) -> str:
        gain = self._narrow(self.constant(f"{name}.norm.gain", norm.weight))
        bias = self._narrow(self.constant(f"{name}.norm.bias", norm.bias))
        return self.op("LayerNormalization", self.op("Add", update, states), gain, bias, epsilon=norm.eps)

    def _heads(self, network: Network, layers: list[str], places: str, lengths: str) -> list[str]:
        """The post's head is linear, so it runs on each token, and its outputs are pooled."""
        heads = (network.token_head, network.post_head)
        weight, bias = torch.cat([head.weight for head in heads]).T, torch.cat([head.bias for head in heads])
        # The torch runtime looks for `heads`, and must not find it where the classes come from elsewhere.
        by_token = self.linear("sides" if network.head else "heads", self.floats(layers[-1]), weight, bias)
        sizes = self.constant("heads.sizes", np.array([1, 1, network.post_head.out_features]))
        attention, rationale, post = self.ops(
            "Split", [self.op("Transpose", by_token, perm=[0, 2, 1]), sizes], 3, axis=1
        )
        lengths = self.op("Cast", self.op("Unsqueeze", lengths, self.axis(1, 2)), to=TensorProto.INT64)
        mask = self.op("Less", places, lengths)
        masked = self.op("Where", mask, attention, self.constant("never", np.float32(-1e4)))
        # Not ReduceSum, whose order of adding follows a row's address, and so its place in the batch.
        pooled = self.op("MatMul", post, self.op("Transpose", self.op("Softmax", masked, axis=-1), perm=[0, 2, 1]))
        posts = [self.op("Squeeze", pooled, self.axis(2))]
        if network.head:
            classes = network.head.add_to(self, list(map(self.floats, layers)), self.floats(mask))
            posts = [classes, self.op("Slice", posts[0], self.axis(len(LABELS)), self.axis(2**31), self.axis(1))]
        return [*posts, self.op("Squeeze", rationale, self.axis(1))]

    def _narrow(self, value: str) -> str:
        return self.op("Cast", value, to=TensorProto.FLOAT16) if self._precision == "fp16" else value
