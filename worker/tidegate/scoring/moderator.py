"""The one path from texts to verdicts, for every interface and for evaluation."""

import logging
import weakref
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tidegate import metrics
from tidegate.errors import RecordError
from tidegate.events import LABELS, MAX_POST_CHARS, Label
from tidegate.policy import Policy
from tidegate.post import Verdict
from tidegate.scoring.batcher import Batcher, Logits, Results
from tidegate.scoring.bundle import GATE, Bundle
from tidegate.scoring.copies import Copies
from tidegate.scoring.devices import default_threads, open_runtime
from tidegate.scoring.gate import OFFENCE_WEIGHT, Gate, risk
from tidegate.scoring.judge import DIGITS, UNSUPPORTED, Judge
from tidegate.scoring.reader import Reader, Reading
from tidegate.scoring.runtime import Backend
from tidegate.settings import ModelSettings

log = logging.getLogger(__name__)

Outcome = Verdict | RecordError

GROUP_POSTS = 512
GROUP_CHARS = 131_072
_GROUPS_AHEAD = 3
_AUDIT_ONE_IN = 100
# One fills the next batch while the other waits for the GPU.
_GPU_THREADS = 2
# It needs each of the tables that the normaliser loads on first use.
_WARM_UP = "Warming up the h**se and the h\u043ease 🌊 #warmingup"
_EMPTY = Verdict("empty")


class _Referral(NamedTuple):
    """A post that goes to the transformer."""

    windows: Sequence[int]
    audit: bool = False
    rows: Sequence[Logits] = ()
    """From the first look, during a second."""


class _Work(NamedTuple):
    readings: list[Reading]
    routes: list[Outcome | _Referral]
    asked: list[int]
    """The posts that the model is working on."""
    outcomes: Future[list[Outcome]]


class Moderator:
    """Safe to share between threads, whose posts then share batches."""

    def __init__(
        self, bundle: Bundle, runtime: Backend, settings: ModelSettings, meters: metrics.Meters = metrics.LIVE
    ) -> None:
        thresholds, profile = bundle.manifest.thresholds, runtime.profile
        self.bundle = bundle
        self.model = bundle.id
        self.device = profile.device
        self.policy = Policy.of(settings, thresholds.alert, bool(thresholds.gate), profile.device)
        self.reader = Reader(bundle, meters)
        self._gate_time = meters.step.labels("gate")
        self._cleared, self._passed = meters.gate_windows.labels("cleared"), meters.gate_windows.labels("passed")
        self._audits = {label: meters.gate_audits.labels(label) for label in LABELS}
        self._gate = Gate(bundle.folder / GATE) if self.policy.gate else None
        least_risk_of_offence = (self.policy.offensive_threshold or 1) * OFFENCE_WEIGHT
        # A cleared post can raise no alert, so a very low alert threshold lowers the gate's too.
        self._gate_threshold = min(thresholds.gate or 0, self.policy.lowest_threshold, least_risk_of_offence)
        self._copies = Copies()
        self._judge = Judge(self.reader, bundle.manifest, self.policy)
        threads = (settings.threads or default_threads()) if profile.device == "cpu" else _GPU_THREADS
        self._batcher = Batcher(
            runtime, batch_tokens=profile.batch_tokens, pad_to=profile.pad_to, threads=threads, meters=meters
        )
        self.busy_s = self._batcher.busy_s
        weakref.finalize(self, self._batcher.close)
        self._batcher.submit([self.reader.read([_WARM_UP])[0].windows]).result()
        meters.model.labels(self.model, self.policy.id, profile.device, settings.device, profile.precision).set(1)
        log.info("Model %s runs on %s (%s, threads: %d)", self.model, profile.device, profile.precision, threads)

    @classmethod
    def load(cls, model: str | Path | None = None, **settings: Any) -> "Moderator":
        """The shipped model, or the bundle `model`. Takes the other settings of `ModelSettings` by name."""
        chosen = ModelSettings.model_validate({"model": model and str(model), **settings}, extra="forbid")
        return cls.from_settings(chosen)

    @classmethod
    def from_settings(cls, settings: ModelSettings, meters: metrics.Meters = metrics.LIVE) -> "Moderator":
        bundle = Bundle.open(settings.model)
        return cls(bundle, open_runtime(bundle, settings.device, settings.runtime), settings, meters)

    def moderate(self, texts: Iterable[str]) -> list[Verdict]:
        """One verdict a text, in order. Blocks. Raises `RecordError` for a text that cannot be scored."""
        if isinstance(texts, str):
            raise TypeError("moderate takes a list of texts, not one text")
        pending: deque[Future[list[Outcome]]] = deque()
        outcomes: list[Outcome] = []
        for group in groups_of(texts):
            pending.append(self.submit(group))
            if len(pending) > _GROUPS_AHEAD:
                outcomes += pending.popleft().result()
        outcomes += [outcome for future in pending for outcome in future.result()]
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, RecordError):
                raise RecordError(outcome.reason, f"text {index}: {outcome}")
        return outcomes  # type: ignore[return-value]

    def submit(self, texts: Sequence[str]) -> Future[list[Outcome]]:
        """Prepares the texts on this thread while the model works on earlier ones, so it blocks for that
        long, and while the model's queue is full. The future fails only with `ModelError`."""
        readings = self.reader.read(texts)
        routes = self._route(readings)
        referred = {
            at: [readings[at].windows[window] for window in route.windows]
            for at, route in enumerate(routes)
            if isinstance(route, _Referral)
        }
        work = _Work(readings, routes, list(referred), Future())
        work.outcomes.set_running_or_notify_cancel()
        self._batcher.submit(list(referred.values())).add_done_callback(partial(self._conclude, work))
        return work.outcomes

    def _route(self, readings: list[Reading]) -> list[Outcome | _Referral]:
        """The gate works window by window, so harmless padding cannot carry hate past it."""
        scores, risks = self._screen(readings)
        routes: list[Outcome | _Referral] = []
        end = 0
        for reading in readings:
            start, end = end, end + len(reading.windows)
            if start == end:
                routes.append(UNSUPPORTED if reading.foreign else _EMPTY)
            elif not self._gate:
                routes.append(self._copies.get(reading.text) or _Referral(range(end - start)))
            elif (worst := max(risks[start:end])) >= self._gate_threshold:
                risky = [at for at, value in enumerate(risks[start:end]) if value >= self._gate_threshold]
                routes.append(self._copies.get(reading.text) or _Referral(risky))
            elif reading.foreign:
                routes.append(UNSUPPORTED)
            elif zlib.crc32(reading.legible.encode()) % _AUDIT_ONE_IN == 0:
                routes.append(_Referral(range(end - start), audit=True))
            else:
                normal, offensive, hate = scores[risks.index(worst, start)]
                cleared: dict[Label, float] = {"normal": normal, "offensive": offensive, "hate": hate}
                routes.append(Verdict("scored", "normal", cleared, False, (), (), "gate"))
        return routes

    def _screen(self, readings: list[Reading]) -> tuple[list[list[float]], list[float]]:
        """The gate's scores and risk for every window."""
        if not (self._gate and (windows := [window for reading in readings for window in reading.windows])):
            return [], []
        with self._gate_time.time():
            probabilities = self._gate(windows)
        risks = risk(probabilities)
        self._passed.inc(passed := int((risks >= self._gate_threshold).sum()))
        self._cleared.inc(len(risks) - passed)
        return probabilities.round(DIGITS).tolist(), risks.tolist()

    def _conclude(self, work: _Work, scored: Future[Results]) -> None:
        """Runs on a model thread, once for the first look and perhaps once more for second looks."""
        try:
            again = []
            for at, rows in zip(work.asked, scored.result(), strict=True):
                route = work.routes[at]
                assert isinstance(route, _Referral)
                decided = self._decide(work.readings[at], route, rows)
                if isinstance(decided, tuple) and not isinstance(decided, Verdict):
                    work.readings[at], work.routes[at] = decided
                    again.append(at)
                else:
                    work.routes[at] = decided
            if not again:
                return work.outcomes.set_result(work.routes)  # type: ignore[arg-type]
            parts = [work.readings[at].windows[-1:] for at in again]
            return self._batcher.submit(parts, wait=False).add_done_callback(
                partial(self._conclude, work._replace(asked=again))
            )
        except Exception as error:
            return work.outcomes.set_exception(error)

    def _decide(
        self, reading: Reading, referral: _Referral, new_rows: list[Any]
    ) -> Outcome | tuple[Reading, _Referral]:
        """Or what a second look needs."""
        if any(row is None for row in new_rows):
            return RecordError("model_error", "the model fails on this post alone")
        rows = [*referral.rows, *new_rows]
        verdict = self._judge(reading, referral.windows, rows)
        if not (verdict.alert or referral.rows) and (
            closer := self._judge.second_look(reading, referral.windows, rows)
        ):
            return closer, referral._replace(windows=[*referral.windows, len(reading.windows)], rows=rows)
        if referral.audit and verdict.label:
            self._audits[verdict.label].inc()
        self._copies.keep(reading.text, verdict)
        return verdict


def groups_of(
    texts: Iterable[str], most_posts: int = GROUP_POSTS, most_chars: int = GROUP_CHARS
) -> Iterator[list[str]]:
    group: list[str] = []
    chars = 0
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"text {index} is a {type(text).__name__}, not a str")
        if len(text) > MAX_POST_CHARS:
            raise RecordError(
                "too_large", f"text {index} has {len(text):,} characters; the limit is {MAX_POST_CHARS:,}"
            )
        group.append(text)
        chars += len(text)
        if len(group) == most_posts or chars > most_chars:
            yield group
            group, chars = [], 0
    yield group
