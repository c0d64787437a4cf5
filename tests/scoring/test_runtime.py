import logging
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

from tests.helpers import FEED
from tidegate import Moderator
from tidegate.errors import DeviceError
from tidegate.scoring import devices, torch_runtime
from tidegate.scoring.bundle import GATE, Bundle
from tidegate.scoring.devices import default_threads, open_runtime
from tidegate.scoring.gate import Gate
from tidegate.scoring.runtime import CPU, CUDA, Runtime
from tidegate.scoring.torch_runtime import TorchRuntime
from tidegate.settings import ModelSettings

HAS_CUDA = CUDA.provider in onnxruntime.get_available_providers()


def _scores(profile=None, runtime=None):
    bundle = Bundle.open()
    verdicts = Moderator(bundle, runtime or Runtime(bundle, profile), ModelSettings(gate=False)).moderate(FEED)
    return np.array([list(verdict.scores.values()) for verdict in verdicts if verdict.scores])


@pytest.fixture(scope="module")
def fp32():
    return _scores(replace(CPU, precision="fp32"))


def test_the_fp16_graph_with_its_padding_scores_as_fp32_does(fp32):
    assert np.abs(_scores(CUDA if HAS_CUDA else replace(CUDA, provider=CPU.provider)) - fp32).max() < 0.01


def test_torch_with_its_buckets_and_padding_scores_as_fp32_does(fp32):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    assert np.abs(_scores(runtime=TorchRuntime(Bundle.open(), device, 1024)) - fp32).max() < (
        0.01 if device == "cuda" else 3e-4
    )


def test_torch_gives_every_logit_that_the_graph_does_whatever_a_bucket_held_before():
    bundle, chance = Bundle.open(), np.random.default_rng(0)
    ours, theirs = TorchRuntime(bundle, "cpu", 1024), Runtime(bundle, replace(CPU, precision="fp32"))
    for rows, width in [(64, 16), (17, 16), (1, 16), (3, 48), (16, 64)]:
        ids, lengths = chance.integers(1000, 30_000, (rows, width), np.int32), chance.integers(3, width, rows, np.int32)
        real = np.arange(10 + width) < 10 + lengths[:, None]
        assert np.abs(ours(ids, lengths) - theirs(ids, lengths))[real].max() < 1e-3


def test_torch_halves_its_batches_until_they_fit(monkeypatch):
    shape = torch_runtime._Shape

    def fitting(network, device, rows, width):
        if rows * width > 5_000:
            raise torch.OutOfMemoryError
        return shape(network, device, rows, width)

    monkeypatch.setattr(torch_runtime, "_Shape", fitting)
    assert TorchRuntime(Bundle.open(), "cpu").profile.batch_tokens == 4_096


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
