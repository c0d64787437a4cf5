"""Torch on a GPU: fp16, with a CUDA graph, a stream and pinned buffers for each shape of batch.

On the CPU it pads in the same way, with no graphs, so that this can be tested anywhere.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from tidegate.errors import DeviceError
from tidegate.scoring.bundle import Bundle
from tidegate.scoring.runtime import Profile, graph_of
from tidegate.scoring.shapes import FixedShapes, Shape
from tidegate.scoring.torch_network import Network


def open_torch(bundle: Bundle, profile: Profile) -> FixedShapes:
    on_gpu = profile.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        raise DeviceError("torch found no usable GPU")
    network = Network(graph_of(bundle, profile), torch.device(profile.device), torch.half if on_gpu else torch.float)
    make = partial(_Recorded if on_gpu else _Eager, network)
    return FixedShapes(replace(profile, provider="torch"), bundle.manifest.window_tokens, make)


class _Eager(Shape):
    def __init__(self, network: Network, rows: int, width: int, pinned: bool = False) -> None:
        self._network = network
        # The last column holds the lengths, so that one copy carries both.
        self._given = torch.ones((rows, width + 1), dtype=torch.int32, pin_memory=pinned)
        self.ids, self.lengths = self._given.numpy()[:, :-1], self._given.numpy()[:, -1]

    def run(self) -> NDArray[np.float32]:
        return self._forward(self._given).numpy()

    def _forward(self, given: torch.Tensor) -> torch.Tensor:
        return self._network(given[:, :-1], given[:, -1])


class _Recorded(_Eager):
    """The copies in and out are in the graph too, since each call into torch must win back the interpreter's lock."""

    def __init__(self, network: Network, rows: int, width: int) -> None:
        super().__init__(network, rows, width, pinned=True)
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        # A thread that waits for this sleeps, and leaves its core to another worker.
        self._done = torch.cuda.Event(blocking=True)
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            self._pinned = torch.empty(self._forward(self._given.cuda()).shape, pin_memory=True)
        with torch.cuda.graph(self._graph, stream=self._stream):
            self._pinned.copy_(self._forward(self._given.cuda(non_blocking=True)), non_blocking=True)
        self._logits: NDArray[np.float32] = self._pinned.numpy()

    def run(self) -> NDArray[np.float32]:
        with torch.cuda.stream(self._stream):
            self._graph.replay()
            self._done.record()
        self._done.synchronize()
        return self._logits
