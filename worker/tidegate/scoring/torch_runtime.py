"""Torch on a GPU: fp16, with a CUDA graph and pinned buffers for each of a few shapes of batch.

On the CPU it pads and buckets in the same way, with no graphs, so that this can be tested anywhere.
"""

import logging
import threading
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from tidegate.errors import DeviceError
from tidegate.scoring.bundle import Bundle
from tidegate.scoring.runtime import CUDA, graph_of
from tidegate.scoring.torch_network import Network

log = logging.getLogger(__name__)

_SHARES = (64, 16, 4, 1)
_LEAST_TOKENS = 1_024


class _Shape:
    """One call at a time. Each has its own stream and memory, so one's copies overlap another's compute."""

    def __init__(self, network: Network, device: torch.device, rows: int, width: int) -> None:
        self.rows = rows
        self._network = network
        self._lock = threading.Lock()
        # The last column holds the lengths, so that one copy carries both.
        self._host_in = torch.ones((rows, width + 1), dtype=torch.int32, pin_memory=device.type == "cuda")
        self._in = self._host_in.to(device)
        self._graph: torch.cuda.CUDAGraph | None = None
        if device.type == "cuda":
            self._stream = torch.cuda.Stream()
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._host_out = torch.empty(self._forward().shape, pin_memory=True)
            self._graph, self._done = torch.cuda.CUDAGraph(), torch.cuda.Event(blocking=True)
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._out = self._forward()

    def __call__(self, ids: NDArray[np.int32], lengths: NDArray[np.int32]) -> NDArray[np.float32]:
        """Rows past those given keep an earlier batch's tokens, and their logits are dropped."""
        with self._lock:
            given = self._host_in.numpy()[: len(ids)]
            given[:, :-1], given[:, -1] = ids, lengths
            if self._graph is None:
                return self._forward().numpy()[: len(ids)]
            with torch.cuda.stream(self._stream):
                self._in.copy_(self._host_in, non_blocking=True)
                self._graph.replay()
                self._host_out.copy_(self._out, non_blocking=True)
                self._done.record()
            self._done.synchronize()
            return self._host_out.numpy()[: len(ids)].copy()

    def _forward(self) -> torch.Tensor:
        return self._network(self._in[:, :-1], self._in[:, -1])


class TorchRuntime:
    def __init__(self, bundle: Bundle, device: str, batch_tokens: int = CUDA.batch_tokens) -> None:
        """Takes all the memory that it will use. Where there is too little, it halves its batches."""
        if device == "cuda" and not torch.cuda.is_available():
            raise DeviceError("torch found no usable GPU")
        self.profile = replace(CUDA, device=device, provider="torch", batch_tokens=batch_tokens)
        dtype = torch.float16 if device == "cuda" else torch.float32
        network = Network(graph_of(bundle, self.profile), torch.device(device), dtype)
        while not (shapes := self._record(network, bundle.manifest.window_tokens)):
            self.profile = replace(self.profile, batch_tokens=self.profile.batch_tokens // 2)
            if self.profile.batch_tokens < _LEAST_TOKENS:
                raise DeviceError("the GPU has too little free memory")
            log.warning("The GPU is short of memory, so a batch holds %d tokens", self.profile.batch_tokens)
            torch.cuda.empty_cache()
        self._shapes = shapes

    def __call__(self, ids: NDArray[np.int32], lengths: NDArray[np.int32]) -> NDArray[np.float32]:
        return next(shape for shape in self._shapes[ids.shape[1]] if shape.rows >= len(ids))(ids, lengths)

    def _record(self, network: Network, window_tokens: int) -> dict[int, list[_Shape]] | None:
        device, tokens = torch.device(self.profile.device), self.profile.batch_tokens
        try:
            return {
                width: [_Shape(network, device, max(1, tokens // width // share), width) for share in _SHARES]
                for width in self.profile.widths(window_tokens)
            }
        except torch.OutOfMemoryError:
            return None
