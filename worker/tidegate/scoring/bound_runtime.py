"""ONNX Runtime on a GPU: each shape of batch has its buffers on the device, bound once."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession, OrtValue

from tidegate.events import LABELS, TARGETS
from tidegate.scoring.bundle import Bundle
from tidegate.scoring.runtime import Profile, open_session
from tidegate.scoring.shapes import FixedShapes, Shape


def open_bound(bundle: Bundle, profile: Profile) -> FixedShapes:
    make = partial(_Bound, open_session(bundle, profile), profile.device)
    return FixedShapes(profile, bundle.manifest.window_tokens, make)


class _Bound(Shape):
    def __init__(self, session: InferenceSession, device: str, rows: int, width: int) -> None:
        self.ids, self.lengths = np.ones((rows, width), np.int32), np.ones(rows, np.int32)
        self._session, self._binding = session, session.io_binding()
        self._copies = []
        for name, given in (("ids", self.ids), ("lengths", self.lengths)):
            self._binding.bind_ortvalue_input(name, there := OrtValue.ortvalue_from_numpy(given.copy(), device))
            self._copies.append((there, given))
        size = [rows, len(LABELS) + len(TARGETS) + width]
        self._logits = OrtValue.ortvalue_from_shape_and_type(size, np.float32, device)
        self._binding.bind_ortvalue_output("logits", self._logits)

    def run(self) -> NDArray[np.float32]:
        for there, given in self._copies:
            there.update_inplace(given)
        self._binding.synchronize_inputs()
        self._session.run_with_iobinding(self._binding)
        logits: NDArray[np.float32] = self._logits.numpy()
        return logits
