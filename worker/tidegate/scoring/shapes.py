"""A GPU backend as one fixed shape of batch for each width of window.

A GPU's libraries choose their kernels by shape, so only a fixed one keeps a post's scores free of its batch.
"""

import logging
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tidegate.errors import DeviceError
from tidegate.scoring.runtime import Profile

log = logging.getLogger(__name__)

_NO_MEMORY = re.compile("out of memory|failed to allocate|alloc_failed", re.IGNORECASE)


class Shape(ABC):
    """Its buffers are its own, so one shape's copies can overlap another's compute."""

    ids: NDArray[np.int32]
    lengths: NDArray[np.int32]

    @abstractmethod
    def run(self) -> NDArray[np.float32]:
        """The logits for what `ids` and `lengths` hold. The next run may overwrite them."""


class FixedShapes:
    def __init__(self, profile: Profile, window_tokens: int, make: Callable[[int, int], Shape]) -> None:
        """`make` takes rows and a width. Each shape runs once here, so it is warm, and has all its memory.
        Where there is too little, batches are halved."""
        self.profile = profile
        self._shapes: dict[int, tuple[Shape, threading.Lock]] = {}
        widths = profile.widths(window_tokens)
        while missing := [width for width in widths if width not in self._shapes]:
            try:
                # The model has no position past its window.
                shape = make(max(1, self.profile.batch_tokens // missing[0]), min(missing[0], window_tokens))
                shape.run()
                self._shapes[missing[0]] = shape, threading.Lock()
            except Exception as error:  # ONNX Runtime has no class for it.
                if not _NO_MEMORY.search(str(error)):
                    raise
                self._halve(widths[-1])

    def __call__(self, ids: NDArray[np.int32], lengths: NDArray[np.int32]) -> NDArray[np.float32]:
        """Rows past those given keep an earlier batch's tokens, and their logits are dropped."""
        rows, width = ids.shape
        shape, lock = self._shapes[width]
        with lock:
            shape.ids[:rows], shape.lengths[:rows] = ids[:, : shape.ids.shape[1]], lengths
            return shape.run()[:rows].copy()

    def _halve(self, least_tokens: int) -> None:
        self._shapes.clear()
        self.profile = replace(self.profile, batch_tokens=self.profile.batch_tokens // 2)
        if self.profile.batch_tokens < least_tokens:
            raise DeviceError("the GPU has too little free memory")
        log.warning("The GPU is short of memory, so a batch holds %d tokens", self.profile.batch_tokens)
