"""Builds a bundle's ONNX graphs node by node.

Each takes `ids` [window, token] and `lengths` [window]. It gives `logits` [window, 10 + token]: the
classes, the targets, then each token's rationale.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tidegate.scoring.bundle import WEIGHTS, Precision, graph_file

FUSED = "com.microsoft"
_PAGE_BYTES = 4096


class Graph:
    """A value is known by its name."""

    def __init__(self, prefix: str = "") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._tensors: dict[str, TensorProto] = {}
        self._prefix = prefix

    def constant(self, name: str, value: Any) -> str:
        array = value.detach().numpy() if hasattr(value, "detach") else np.asarray(value)
        self._tensors[name] = numpy_helper.from_array(array, name)
        return name

    def axis(self, *axes: int) -> str:
        return self.constant(f"axes{axes}", np.array(axes))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(kind, list(inputs), 1, **attributes)[0]

    def ops(self, kind: str, inputs: list[str], count: int, **attributes: Any) -> list[str]:
        outputs = [f"{self._prefix}{kind}_{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs

    @contextmanager
    def branch(self, prefix: str) -> Iterator[onnx.GraphProto]:
        """The nodes that are added meanwhile go to a graph for `If`, which gives the last one's output."""
        outer, self.nodes, self._prefix = (self.nodes, self._prefix), [], prefix
        yield (graph := onnx.GraphProto(name=prefix))
        graph.node.extend(self.nodes)
        graph.output.append(helper.make_tensor_value_info(self.nodes[-1].output[0], TensorProto.FLOAT, None))
        self.nodes, self._prefix = outer

    def floats(self, value: str) -> str:
        return self.op("Cast", value, to=TensorProto.FLOAT)

    def linear(self, name: str, inputs: str, weight: Any, bias: Any) -> str:
        product = self.op("MatMul", inputs, self.constant(f"{name}.weight", weight))
        return self.op("Add", product, self.constant(f"{name}.bias", bias))

    def model(self, *parts: str) -> onnx.ModelProto:
        """Its output is these values side by side."""
        graph = helper.make_graph(
            [*self.nodes, helper.make_node("Concat", parts, ["logits"], axis=1)],
            "tidegate",
            [
                helper.make_tensor_value_info("ids", TensorProto.INT32, ["window", "token"]),
                helper.make_tensor_value_info("lengths", TensorProto.INT32, ["window"]),
            ],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["window", "logit"])],
            list(self._tensors.values()),
        )
        domains = {"": 17, FUSED: 1, "ai.onnx.ml": 3}
        used = sorted({node.domain for node in graph.node})
        opsets = [helper.make_opsetid(domain, domains[domain]) for domain in used]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def save(models: Mapping[Precision, onnx.ModelProto], folder: Path) -> None:
    """The tensors move to one file, which holds those of the same name once."""
    offsets: dict[str, int] = {}
    with (folder / WEIGHTS).open("wb") as weights:
        for precision, model in models.items():
            for tensor in model.graph.initializer:
                if len(data := tensor.raw_data) >= 256:
                    if tensor.name not in offsets:
                        weights.write(bytes(-weights.tell() % _PAGE_BYTES))
                        offsets[tensor.name] = weights.tell()
                        weights.write(data)
                    onnx.external_data_helper.set_external_data(tensor, WEIGHTS, offsets[tensor.name], len(data))
                    tensor.ClearField("raw_data")
            (folder / graph_file(precision)).write_bytes(model.SerializeToString())
