"""Dynamic batching with no timer: a free model thread takes what waits."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from tidegate import metrics
from tidegate.errors import ModelError
from tidegate.scoring.schedule import Schedule

Window = list[int]
Logits = NDArray[np.float32]
Model = Callable[[NDArray[np.int32], NDArray[np.int32]], Logits]
Results = list[list[Logits | None]]
"""By post and window. None where the model fails on that window alone."""

_CLOSE_S = 0.2


@dataclass(slots=True)
class _Job:
    results: Results
    left: int
    queued_at: float
    done: Future[Results]


_Slot = tuple[_Job, int, int, Window]


class Batcher:
    def __init__(
        self,
        model: Model,
        *,
        batch_tokens: int,
        pad_to: int,
        threads: int,
        max_waiting: int = 32_768,
        clock: Callable[[], float] = time.monotonic,
        meters: metrics.Meters = metrics.LIVE,
    ) -> None:
        self._queue_time, self._infer_time = meters.step.labels("queue"), meters.step.labels("infer")
        self._text, self._padding = meters.batch_tokens.labels("text"), meters.batch_tokens.labels("padding")
        self._depth, self._batch_size = meters.queue_depth.labels("model"), meters.batch_size
        self._model = model
        self._max_waiting = max_waiting
        self._clock = clock
        self._schedule = Schedule[_Slot](batch_tokens, pad_to)
        self._changed = threading.Condition()
        self._closed = False
        self._last_good: tuple[list[Window], int] | None = None
        self._busy_since: dict[int, float] = {}
        self._threads = [threading.Thread(target=self._serve, name="model", daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    def submit(self, posts: Sequence[Sequence[Window]], *, wait: bool = True) -> Future[Results]:
        """Blocks while the queue is full, so a model thread must not `wait`.

        The future fails with `ModelError` if the model is broken.
        """
        job = _Job([[None] * len(post) for post in posts], sum(map(len, posts)), self._clock(), Future())
        if not job.left:
            job.done.set_result(job.results)
            return job.done
        with self._changed:
            self._changed.wait_for(lambda: not wait or len(self._schedule) < self._max_waiting)
            if self._closed:
                raise ModelError("The moderator is closed.")
            for at, post in enumerate(posts):
                self._schedule.add((len(window), (job, at, index, window)) for index, window in enumerate(post))
            self._depth.set(len(self._schedule))
            self._changed.notify_all()
        return job.done

    def busy_s(self) -> float:
        """How long the oldest running batch has run."""
        now = self._clock()
        return now - min(self._busy_since.copy().values(), default=now)

    def close(self) -> None:
        """The threads finish what waits, then end. Idle ones are waited for: torch aborts a process that exits
        while a thread of its own is ending."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(_CLOSE_S)

    def _serve(self) -> None:
        # On Linux, it then takes longer turns with the thread that prepares text, and both keep their caches.
        with suppress(AttributeError, OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._schedule or self._closed)
                if not self._schedule:
                    return
                width, slots = self._schedule.take()
                self._depth.set(len(self._schedule))
                self._changed.notify_all()
            started = self._busy_since[threading.get_ident()] = self._clock()
            self._queue_time.observe(started - slots[0][0].queued_at)
            try:
                self._settle(slots, self._run([slot[3] for slot in slots], width))
            except Exception as error:
                self._fail(slots, error)
            del self._busy_since[threading.get_ident()]

    def _run(self, windows: list[Window], width: int) -> Sequence[Logits | None]:
        """Finds a window that breaks the model by halving its batch. It is blamed only if it fails twice,
        and the model still takes the last window that it did."""
        try:
            return list(self._infer(windows, width))
        except Exception as error:
            fault = " ".join(str(error).split())[:300]
        if len(windows) > 1:
            half = len(windows) // 2
            return [*self._run(windows[:half], width), *self._run(windows[half:], width)]
        if not (self._last_good and self._try(*self._last_good)):
            raise ModelError(f"The model fails on any input: {fault}")
        return self._try(windows, width) or [None]

    def _try(self, windows: list[Window], width: int) -> list[Logits]:
        try:
            return list(self._infer(windows, width))
        except Exception:
            return []

    def _infer(self, windows: list[Window], width: int) -> Logits:
        started = self._clock()
        lengths = np.fromiter(map(len, windows), np.int32, len(windows))
        ids, tokens = np.zeros((len(windows), width), np.int32), np.fromiter(chain.from_iterable(windows), np.int32)
        ids[np.arange(width) < lengths[:, None]] = tokens
        logits = self._model(ids, lengths)
        if not np.isfinite(logits).all():
            raise FloatingPointError("its output is not a number")
        self._last_good = windows[:1], width
        self._infer_time.observe(self._clock() - started)
        self._batch_size.observe(len(windows))
        self._text.inc(tokens.size)
        self._padding.inc(ids.size - tokens.size)
        return logits

    def _settle(self, slots: list[_Slot], rows: Sequence[Logits | None]) -> None:
        finished = []
        with self._changed:
            for (job, at, index, _), row in zip(slots, rows, strict=True):
                job.results[at][index] = row
                job.left -= 1
                if not job.left:
                    finished.append(job)
        for job in finished:
            job.done.set_result(job.results)

    def _fail(self, slots: list[_Slot], error: Exception) -> None:
        for job, *_ in slots:
            with self._changed:
                first, job.left = job.left > 0, -1
            if first:
                job.done.set_exception(error)
