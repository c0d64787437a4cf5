"""Chooses where the model runs, and on what."""

import logging
import math
import os
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path

import onnxruntime

from tidegate import metrics
from tidegate.errors import DeviceError, needs_extra
from tidegate.scoring.bound_runtime import open_bound
from tidegate.scoring.bundle import Bundle, graph_file
from tidegate.scoring.runtime import CPU, CUDA, TENSORRT, Backend, Runtime
from tidegate.settings import Device, GpuRuntime

log = logging.getLogger(__name__)

_MAX_DEFAULT_THREADS = 4  # One interpreter cannot prepare text for more.


def open_runtime(bundle: Bundle, device: Device, runtime: GpuRuntime = "onnx") -> Backend:
    if all(any(distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        raise DeviceError(
            "onnxruntime and onnxruntime-gpu overwrite each other. Uninstall both, then install the one you want."
        )
    cpu = CPU if graph_file(CPU.precision) in bundle.manifest.checksums else replace(CPU, precision="fp32")
    if device == "cpu":
        return Runtime(bundle, cpu)
    try:
        return _open_gpu(bundle, runtime)
    except Exception as error:  # The libraries' errors share no narrower base.
        cause = " ".join(str(error).split())[:300].rstrip(".")
    if device == "cuda":
        raise DeviceError(f"--device cuda cannot be met: {cause}.")
    log.info("Device auto chose the CPU: %s", cause)
    return Runtime(bundle, cpu)


def _open_gpu(bundle: Bundle, runtime: GpuRuntime) -> Backend:
    if bundle.manifest.cpu_only:
        raise DeviceError("this bundle runs only on the CPU")
    profile = TENSORRT if runtime == "tensorrt" else CUDA
    installed = profile.provider in onnxruntime.get_available_providers()
    metrics.GPU_WANTED.set(installed or runtime != "onnx")
    if runtime == "torch":
        with needs_extra("torch"):
            from tidegate.scoring.torch_runtime import open_torch
        return open_torch(bundle, CUDA)
    if not installed:
        raise DeviceError("onnxruntime-gpu is not installed in place of onnxruntime")
    onnxruntime.preload_dlls()
    halved = graph_file(profile.precision) in bundle.manifest.checksums
    return open_bound(bundle, profile if halved else replace(profile, precision="fp32"))


def default_threads(cpu_max: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """Follows a container's CPU limit, since a pod sees all of its node's cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = cpu_max.read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return min(cores, _MAX_DEFAULT_THREADS)
