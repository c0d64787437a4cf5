"""ONNX Runtime on each device: int8 on the CPU, fp16 on CUDA."""

import logging
import math
import os
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from tidegate import metrics
from tidegate.errors import BundleError, DeviceError
from tidegate.scoring.bundle import Bundle, Precision, graph_file
from tidegate.settings import Device

log = logging.getLogger(__name__)

_MAX_DEFAULT_THREADS = 4  # One interpreter cannot prepare text for more.


@dataclass(frozen=True)
class Profile:
    device: str
    provider: str
    precision: Precision
    batch_tokens: int
    """The budget of padded tokens in a batch."""
    pad_to: int
    """A window is padded to a multiple of this, and so to a width that no neighbour can change."""


CPU = Profile("cpu", "CPUExecutionProvider", "int8", batch_tokens=384, pad_to=1)
CUDA = Profile("cuda", "CUDAExecutionProvider", "fp16", batch_tokens=32_768, pad_to=16)


class Runtime:
    """Each call runs on the calling thread alone. Several threads may call at once."""

    def __init__(self, bundle: Bundle, profile: Profile) -> None:
        self.profile = profile
        graph = graph_file(profile.precision)
        if graph not in bundle.manifest.checksums:
            raise BundleError(f"{bundle.folder} has no {graph}, which the {profile.device} needs.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False
        # Its own log would repeat what its exceptions say.
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(
            bundle.folder / graph,
            options,
            providers=[profile.provider],
            enable_fallback=False,
            # The CPU's fused kernel is several times slower than the two that it replaces.
            disabled_optimizers=["SkipLayerNormFusion"] if profile.device == "cpu" else [],
        )
        if profile.provider not in self._session.get_providers():
            raise DeviceError("ONNX Runtime found no usable GPU")

    def __call__(self, ids: NDArray[np.int32], lengths: NDArray[np.int32]) -> NDArray[np.float32]:
        """One row of logits a window: the classes, the targets, then each token's rationale."""
        logits: NDArray[np.float32] = self._session.run(None, {"ids": ids, "lengths": lengths})[0]
        return logits


def open_runtime(bundle: Bundle, device: Device) -> Runtime:
    if all(any(distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        raise DeviceError(
            "onnxruntime and onnxruntime-gpu overwrite each other. Uninstall both, then install the one you want."
        )
    if device == "cpu":
        return Runtime(bundle, CPU)
    try:
        return _open_cuda(bundle)
    except DeviceError as error:
        if device == "cuda":
            raise DeviceError(f"--device cuda cannot be met: {error}.") from None
        log.info("Device auto chose the CPU: %s", error)
        return Runtime(bundle, CPU)


def _open_cuda(bundle: Bundle) -> Runtime:
    if CUDA.provider not in onnxruntime.get_available_providers():
        raise DeviceError("onnxruntime-gpu is not installed in place of onnxruntime")
    metrics.GPU_WANTED.set(1)
    onnxruntime.preload_dlls()
    try:
        return Runtime(bundle, CUDA)
    except Exception as error:  # Its errors share no narrower base.
        raise DeviceError(" ".join(str(error).split())[:300]) from None


def default_threads(cpu_max: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """Follows a container's CPU limit, since a pod sees all of its node's cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = cpu_max.read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return min(cores, _MAX_DEFAULT_THREADS)
