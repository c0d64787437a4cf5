"""The four class heads of Shibly et al. 2025. Each says what it does twice: in torch, and as nodes of a graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from tidegate.events import LABELS
from tidegate_train.nodes import Graph

_UNITS = 128
_DROPOUT = 0.1


class Head(nn.Module, ABC):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.output = nn.Linear(features, len(LABELS))

    def forward(self, layers: list[Tensor], mask: Tensor) -> Tensor:
        logits: Tensor = self.output(nn.functional.dropout(self.features(layers, mask), _DROPOUT, self.training))
        return logits

    def add_to(self, graph: Graph, layers: list[str], mask: str) -> str:
        """`mask` is in floats, by window, 1 and token."""
        return graph.linear("classes", self.feature_nodes(graph, layers, mask), self.output.weight.T, self.output.bias)

    @abstractmethod
    def features(self, layers: list[Tensor], mask: Tensor) -> Tensor: ...

    @abstractmethod
    def feature_nodes(self, graph: Graph, layers: list[str], mask: str) -> str: ...


class FirstToken(Head):
    def __init__(self, width: int, hidden_layers: int) -> None:
        super().__init__(width)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(hidden_layers))

    def features(self, layers: list[Tensor], mask: Tensor) -> Tensor:
        states = layers[-1][:, 0]
        for linear in self.hidden:
            states = linear(states).relu()
        return states

    def feature_nodes(self, graph: Graph, layers: list[str], mask: str) -> str:
        states = graph.op("Gather", layers[-1], graph.constant("first", torch.tensor(0)), axis=1)
        for at, linear in enumerate(self.hidden):
            weight, bias = linear.parameters()
            states = graph.op("Relu", graph.linear(f"classes.{at}", states, weight.T, bias))
        return states


class BiLstm(Head):
    def __init__(self, width: int) -> None:
        super().__init__(2 * _UNITS)
        self.lstm = nn.LSTM(width, _UNITS, bidirectional=True)

    def features(self, layers: list[Tensor], mask: Tensor) -> Tensor:
        _, (last, _) = self.lstm(pack_padded_sequence(layers[-1], mask.sum(1).cpu(), True, enforce_sorted=False))
        return torch.cat(last.unbind(), -1)

    def feature_nodes(self, graph: Graph, layers: list[str], mask: str) -> str:
        def both_ways(name: str) -> Tensor:
            """ONNX has the output gate second, and torch has it last."""
            ways = torch.stack([self.lstm.get_parameter(f"{name}_l0{way}") for way in ("", "_reverse")])
            found: Tensor = ways.unflatten(1, (4, -1))[:, [0, 3, 1, 2]].flatten(1, 2)
            return found

        bias = torch.cat([both_ways("bias_ih"), both_ways("bias_hh")], 1)
        parts = both_ways("weight_ih"), both_ways("weight_hh"), bias
        weights = [graph.constant(f"classes.lstm.{at}", part) for at, part in enumerate(parts)]
        given = [graph.op("Transpose", layers[-1], perm=[1, 0, 2]), *weights, "lengths"]
        _, last = graph.ops("LSTM", given, 2, direction="bidirectional", hidden_size=_UNITS)
        return graph.op("Flatten", graph.op("Transpose", last, perm=[1, 0, 2]))


class Cnn(Head):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__(_UNITS)
        self.filters = nn.Conv1d(width * depth, _UNITS, 3, padding=1)

    def features(self, layers: list[Tensor], mask: Tensor) -> Tensor:
        found: Tensor = self.filters(torch.cat(layers, -1).mT * mask[:, None]).relu()
        return (found * mask[:, None]).amax(-1)

    def feature_nodes(self, graph: Graph, layers: list[str], mask: str) -> str:
        states = graph.op("Mul", graph.op("Transpose", graph.op("Concat", *layers, axis=2), perm=[0, 2, 1]), mask)
        weights = [graph.constant(f"classes.filters.{name}", part) for name, part in self.filters.named_parameters()]
        found = graph.op("Relu", graph.op("Conv", states, *weights, pads=[1, 1]))
        return graph.op("ReduceMax", graph.op("Mul", found, mask), axes=[2], keepdims=0)


# Each is made from the encoder's width and depth.
HEADS: dict[str, Callable[[int, int], Head]] = {
    "linear": lambda width, _: FirstToken(width, 0),
    "mlp": lambda width, _: FirstToken(width, 2),
    "bilstm": lambda width, _: BiLstm(width),
    "cnn": Cnn,
}
