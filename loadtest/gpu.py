"""For a GPU's owner: each runtime's scores against the CPU's, and its speed beside Hugging Face fp16."""

import gc
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from threading import BrokenBarrierError
from typing import Any, NamedTuple, get_args

import numpy as np

from loadtest.peers import fp16
from loadtest.posts import distinct
from tidegate import Moderator, emit
from tidegate.errors import DeviceError
from tidegate.files.writers import json_lines
from tidegate.post import Post
from tidegate.scoring.bundle import Bundle
from tidegate.scoring.devices import open_runtime
from tidegate.scoring.runtime import CPU, CUDA, Backend, Runtime
from tidegate.scoring.torch_runtime import open_torch
from tidegate.settings import GpuRuntime, ModelSettings

_CHECKED, _ALONE, _WARM_UP = 2_000, 200, 1_000
_PEERS = {"Hugging Face, tuned": fp16.tuned, "Hugging Face `pipeline`": fp16.piped}
_TUNED, _PIPED = _PEERS


class _Trial(NamedTuple):
    worker: str
    gate: bool
    processes: int


def run(texts: Sequence[str], count: int, processes: int, device: str) -> Iterator[str]:
    """Each process takes `count` posts. With `device` cpu it shows only that the command works."""
    yield "| Runtime | Same label as the CPU | Largest gap from fp32 | Same alone as in a batch | Lone post, ms |"
    yield "|---|--:|--:|--:|--:|"
    # The served int8 graph rounds and exits early, which would hide a GPU's own error in a score.
    graphs = Runtime(Bundle.open(), CPU), Runtime(Bundle.open(), replace(CPU, precision="fp32"))
    (served, exact), workers = (_scores(_moderator(graph), texts[:_CHECKED]) for graph in graphs), []
    for name in get_args(GpuRuntime) if device == "cuda" else ["torch"]:
        try:
            yield f"| {name} | {_check(_backend(name, device), texts[:_CHECKED], served, exact)} |"
            workers.append(name)
        except DeviceError as error:
            yield f"| {name}: {str(error).partition(': ')[2]} | | | | |"
    yield "\n| Worker | Gate | Processes | Posts/s | × tuned | CPU µs a post |\n|---|---|--:|--:|--:|--:|"
    ways = [(name, False) for name in _PEERS] + [(name, gate) for name in workers for gate in (False, True)]
    trials = [_Trial(name, gate, width) for width in sorted({1, processes}) for name, gate in ways]
    tuned = 1.0
    for trial, (rate, cpu_s) in zip(trials, _time(trials, device, texts, count), strict=True):
        tuned = rate if trial.worker == _TUNED else tuned
        setup = f"{trial.worker} | {'yes' if trial.gate else 'no'} | {trial.processes}"
        yield f"| {setup} | {rate:,.0f} | {rate / tuned:.2f} | {cpu_s * 1e6:.0f} |"


def _backend(runtime: Any, device: str) -> Backend:
    if device == "cuda":
        return open_runtime(Bundle.open(), "cuda", runtime)
    return open_torch(Bundle.open(), replace(CUDA, device=device, batch_tokens=256))


def _moderator(backend: Backend, gate: bool = False) -> Moderator:
    return Moderator(Bundle.open(), backend, ModelSettings(gate=gate))


def _scores(moderator: Moderator, texts: Sequence[str]) -> Any:
    return np.array([list(each.scores.values()) if each.scores else [1, 0, 0] for each in moderator.moderate(texts)])


def _check(backend: Backend, texts: Sequence[str], served: Any, exact: Any) -> str:
    found, fresh, started = _scores(_moderator(backend), texts), _moderator(backend), time.perf_counter()
    alone = np.concatenate([_scores(fresh, [text]) for text in texts[:_ALONE]])
    each_ms = 1e3 * (time.perf_counter() - started) / len(alone)
    agreement = f"{np.mean(found.argmax(1) == served.argmax(1)):.2%} | {np.abs(found - exact).max():.3f}"
    return f"{agreement} | {np.mean((alone == found[:_ALONE]).all(1)):.0%} | {each_ms:.1f}"


def _time(trials: list[_Trial], device: str, texts: Sequence[str], count: int) -> Iterator[tuple[float, float]]:
    """Each trial's posts a second, and CPU seconds a post. The processes start once, and take the trials in step."""
    os.environ |= {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1"}
    context, processes = multiprocessing.get_context("spawn"), trials[-1].processes
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        ready = manager.Barrier(processes)
        shares = [pool.submit(_share, at, trials, device, texts, count, ready) for at in range(processes)]
        if faults := [fault for share in shares if (fault := share.exception())]:
            raise faults[0]
    for trial, results in zip(trials, zip(*(share.result() for share in shares), strict=True), strict=True):
        starts, ends, cpu_s, posts = zip(*results[: trial.processes], strict=True)
        yield sum(posts) / (max(ends) - min(starts)), sum(cpu_s) / sum(posts)


def _share(at: int, trials: list[_Trial], device: str, texts: Sequence[str], count: int, ready: Any) -> list[Any]:
    gc.set_threshold(50_000)  # As the command line does.
    posts, results = list(distinct(texts, count)), []
    with suppress(BrokenBarrierError):
        try:
            for trial in trials:
                given = posts[: count // 4 if trial.worker == _PIPED else count] if at < trial.processes else []
                work = _prepare(trial, device) if given else len
                ready.wait()
                started, cpu_s = time.time(), time.process_time()
                work(given)
                results.append((started, time.time(), time.process_time() - cpu_s, len(given)))
                ready.wait()
        except Exception:
            ready.abort()
            raise
    return results


def _prepare(trial: _Trial, device: str) -> Callable[[Sequence[str]], object]:
    peer = _PEERS.get(trial.worker)
    work = peer(device) if peer else _events(_moderator(_backend(trial.worker, device), trial.gate))
    work([f"Warming up {'again ' * (at % 60)}" for at in range(_WARM_UP if device == "cuda" else 10)])
    return work


def _events(moderator: Moderator) -> Callable[[Sequence[str]], bytes]:
    def work(texts: Sequence[str]) -> bytes:
        at, judged = emit.now(), zip(texts, moderator.moderate(texts), strict=True)
        return json_lines(
            emit.label(Post("1", {"text": text}), verdict, moderator.model, moderator.policy, None, at)
            for text, verdict in judged
        )

    return work
