import logging
from dataclasses import replace
from itertools import groupby
from unittest.mock import Mock

import numpy as np
import onnxruntime
import pytest
import torch

from tests.helpers import FEED, KIND
from tidegate import Moderator
from tidegate.errors import DeviceError
from tidegate.scoring import devices
from tidegate.scoring.bound_runtime import open_bound
from tidegate.scoring.bundle import GATE, Bundle
from tidegate.scoring.devices import default_threads, open_runtime
from tidegate.scoring.gate import Gate
from tidegate.scoring.runtime import CPU, CUDA, Runtime
from tidegate.scoring.shapes import FixedShapes, Shape
from tidegate.scoring.torch_runtime import open_torch
from tidegate.settings import ModelSettings

HAS_CUDA = CUDA.provider in onnxruntime.get_available_providers()


def _scores(profile=None, runtime=None):
    bundle = Bundle.open()
    verdicts = Moderator(bundle, runtime or Runtime(bundle, profile), ModelSettings(gate=False)).moderate(FEED)
    return np.array([list(verdict.scores.values()) for verdict in verdicts if verdict.scores])


@pytest.fixture(scope="module")
def fp32():
    return _scores(replace(CPU, precision="fp32"))


@pytest.fixture(scope="module", params=["onnx", "torch"])
def gpu(request):
    """Each GPU runtime: on a GPU where it has one, and otherwise on the CPU."""
    small = replace(CUDA, device="cpu", provider=CPU.provider, batch_tokens=256)
    if request.param == "onnx":
        return open_bound(Bundle.open(), CUDA if HAS_CUDA else small)
    return open_torch(Bundle.open(), CUDA if torch.cuda.is_available() else small)


def _batch(chance, rows, width):
    return chance.integers(1000, 30_000, (rows, width), np.int32), chance.integers(3, width, rows, np.int32)


def test_a_gpu_runtime_with_its_padding_scores_as_fp32_does(gpu, fp32):
    assert np.abs(_scores(runtime=gpu) - fp32).max() < 0.01


def test_a_gpu_runtime_gives_every_logit_of_the_graph_whatever_its_buffers_held_before(gpu):
    exact, chance = Runtime(Bundle.open(), replace(CPU, precision="fp32")), np.random.default_rng(0)
    for rows, width in [(16, 16), (7, 16), (1, 16), (3, 48), (4, 64)]:
        ids, lengths = _batch(chance, rows, width)
        real = np.arange(10 + width) < 10 + lengths[:, None]
        assert np.abs(gpu(ids, lengths) - exact(ids, lengths))[real].max() < 0.1


def test_a_gpu_runtime_gives_the_same_bits_alone_and_at_any_place_in_a_batch(gpu):
    chance = np.random.default_rng(0)
    for width in gpu.profile.widths(64):
        ids, lengths = _batch(chance, gpu.profile.batch_tokens // width, width)
        alone = [gpu(ids[at : at + 1], lengths[at : at + 1]) for at in range(len(ids))]
        assert np.array_equal(gpu(ids, lengths), np.concatenate(alone))


def test_batches_are_halved_until_they_fit_and_other_faults_are_not_taken_for_that():
    def making(most_tokens, error):
        def make(rows, width):
            if rows * width > most_tokens:
                raise error
            return Mock(Shape)

        return FixedShapes(CUDA, 64, make)

    assert making(3_000, torch.OutOfMemoryError("CUDA out of memory")).profile.batch_tokens == 2_048
    with pytest.raises(DeviceError, match="too little free memory"):
        making(10, RuntimeError("Failed to allocate memory for requested buffer"))
    with pytest.raises(ValueError):
        making(10, ValueError("an illegal memory access"))


def test_int8_scores_as_fp32_does(fp32):
    gaps = np.abs(_scores(CPU) - fp32)
    assert gaps.max() < 0.08 and gaps.mean() < 0.005


@pytest.mark.parametrize("listed", [False, True], ids=["not installed", "listed but unusable"])
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cuda_never_falls_back_and_auto_logs_its_choice(monkeypatch, caplog, listed):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA.provider] * listed + [CPU.provider])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime.InferenceSession, "get_providers", lambda _: [CPU.provider])
    with pytest.raises(DeviceError, match="--device cuda cannot be met"):
        open_runtime(Bundle.open(), "cuda")
    with caplog.at_level(logging.INFO, "tidegate"):
        assert open_runtime(Bundle.open(), "auto").profile == CPU
    assert "auto chose the CPU" in caplog.text


def test_both_runtimes_installed_is_refused(monkeypatch):
    monkeypatch.setattr(devices, "distributions", lambda name: [name])
    with pytest.raises(DeviceError, match="overwrite each other"):
        open_runtime(Bundle.open(), "cpu")


def test_threads_follow_a_containers_limit(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert default_threads(tmp_path / "cpu.max") == 1


def test_logits_are_the_same_to_the_bit_alone_and_at_any_place_in_a_batch():
    bundle, chance = Bundle.open(), np.random.default_rng(0)
    model, gate = Runtime(bundle, CPU), Gate(bundle.folder / GATE)
    for length in range(3, bundle.manifest.window_tokens + 1):
        ids = chance.integers(1000, 30_000, (max(5, CPU.batch_tokens // length), length), np.int32)
        for run in (
            lambda rows: model(rows, np.full(len(rows), rows.shape[1], np.int32)),
            lambda rows: gate(rows.tolist()),
        ):
            assert np.array_equal(run(ids), np.concatenate([run(row[None]) for row in ids]))


def test_plainly_normal_windows_leave_early_whatever_their_batch_and_no_flagged_one_does(moderator):
    early, whole = (Runtime(Bundle.open(), replace(CPU, precision=name)) for name in ("int8", "fp32"))
    windows = sorted((window for reading in moderator.reader.read(FEED) for window in reading.windows), key=len)
    left, flagged = [], []
    for length, alike in groupby(windows, len):
        lengths = np.full(len(ids := np.array(list(alike), np.int32)), length, np.int32)
        found, wanted = early(ids, lengths), whole(ids, lengths)
        assert np.array_equal(found, np.concatenate([early(row[None], lengths[:1]) for row in ids]))
        # Rounding to int8 moves no logit this far.
        left += list(np.abs(found - wanted).max(1) > 0.5)
        flagged += list(wanted[:, :3].argmax(1) > 0)
    assert np.mean(left) > 0.3 and any(flagged) and not np.logical_and(left, flagged).any()


@pytest.mark.parametrize(
    ("device", "asked", "gated"), [("cpu", None, True), ("cuda", None, False), ("cuda", True, True)]
)
def test_the_gate_is_on_by_default_only_where_it_saves_time(device, asked, gated):
    runtime = Runtime(Bundle.open(), CPU)
    runtime.profile = replace(CPU, device=device)
    (verdict,) = Moderator(Bundle.open(), runtime, ModelSettings(gate=asked)).moderate([KIND])
    assert (verdict.stage == "gate") == gated
