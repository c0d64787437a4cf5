"""ONNX Runtime on each device: int8 on the CPU, and fp16 on CUDA or TensorRT."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from tidegate.errors import BundleError, DeviceError
from tidegate.scoring.bundle import Bundle, Precision, graph_file


@dataclass(frozen=True)
class Profile:
    device: str
    provider: str
    precision: Precision
    batch_tokens: int
    """The budget of padded tokens in a batch."""
    pad_to: int
    """A window is padded to a multiple of this, and so to a width that no neighbour can change."""

    def widths(self, window_tokens: int) -> range:
        return range(self.pad_to, window_tokens + self.pad_to, self.pad_to)


CPU = Profile("cpu", "CPUExecutionProvider", "int8", batch_tokens=384, pad_to=1)
CUDA = Profile("cuda", "CUDAExecutionProvider", "fp16", batch_tokens=8_192, pad_to=16)
TENSORRT = replace(CUDA, provider="TensorrtExecutionProvider")


class Backend(Protocol):
    """Several threads may call it at once."""

    @property
    def profile(self) -> Profile: ...

    def __call__(self, ids: NDArray[np.int32], lengths: NDArray[np.int32]) -> NDArray[np.float32]:
        """One row of logits a window: the classes, the targets, then each token's rationale."""


def graph_of(bundle: Bundle, profile: Profile) -> Path:
    graph = graph_file(profile.precision)
    if graph not in bundle.manifest.checksums:
        raise BundleError(f"{bundle.folder} has no {graph}, which the {profile.device} needs.")
    return bundle.folder / graph


def open_session(bundle: Bundle, profile: Profile) -> onnxruntime.InferenceSession:
    """Each run is on the calling thread alone."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False
    # Its own log would repeat what its exceptions say.
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        graph_of(bundle, profile),
        options,
        providers=_providers(profile, bundle.manifest.window_tokens),
        enable_fallback=False,
        # The CPU's fused kernel is several times slower than the two that it replaces.
        disabled_optimizers=["SkipLayerNormFusion"] if profile.device == "cpu" else [],
    )
    if profile.provider not in session.get_providers():
        raise DeviceError("ONNX Runtime found no usable GPU")
    return session


class Runtime:
    """For the CPU, where a batch may have any shape."""

    def __init__(self, bundle: Bundle, profile: Profile) -> None:
        self.profile = profile
        self._session = open_session(bundle, profile)

    def __call__(self, ids: NDArray[np.int32], lengths: NDArray[np.int32]) -> NDArray[np.float32]:
        logits: NDArray[np.float32] = self._session.run(None, {"ids": ids, "lengths": lengths})[0]
        return logits


def _providers(profile: Profile, window_tokens: int) -> list[Any]:
    if profile.provider != TENSORRT.provider:
        return [profile.provider]
    # Told every shape at the start, it builds one engine.
    rows, widths = profile.batch_tokens // profile.pad_to, profile.widths(window_tokens)
    sizes = {"min": (1, widths[0]), "opt": (rows // len(widths), widths[-1]), "max": (rows, widths[-1])}
    shapes = {f"trt_profile_{end}_shapes": "ids:{0}x{1},lengths:{0}".format(*size) for end, size in sizes.items()}
    # CUDA runs what TensorRT has no kernel for.
    return [(profile.provider, {"trt_fp16_enable": True} | shapes), CUDA.provider]
