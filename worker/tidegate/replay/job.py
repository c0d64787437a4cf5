"""`tidegate replay`, from its first offset to its report."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tidegate import emit
from tidegate.emit import Event
from tidegate.errors import TidegateError, needs_extra
from tidegate.files.private import open_private
from tidegate.replay import sinks
from tidegate.replay.checkpoint import Checkpoint
from tidegate.replay.recorded import Recorded
from tidegate.replay.scan import Scored, check_source, scan
from tidegate.replay.sinks import Sink, beside
from tidegate.replay.span import Span
from tidegate.scoring.moderator import Moderator
from tidegate.settings import Settings, SourceSettings
from tidegate.stream.cluster import Cluster, connect
from tidegate.stream.publisher import Publisher
from tidegate.stream.ranges import TopicReader
from tidegate.stream.records import received_s, source_of
from tidegate.stream.topics import ensure

log = logging.getLogger(__name__)

RECORDED = "recorded"
_SAVE_EVERY_S = 1


@dataclass(frozen=True)
class Plan:
    span: Span
    output: Path | None = None
    output_topic: str | None = None
    against: str | None = None
    against_threshold: float | None = None
    report: Path | None = None
    checkpoint: Path | None = None
    overwrite: bool = False

    @property
    def is_parquet(self) -> bool:
        return bool(self.output and self.output.suffix.lower() == ".parquet")

    @property
    def lines(self) -> Path | None:
        return self.output and (beside(self.output, ".part") if self.is_parquet else self.output)

    @property
    def state(self) -> Path | None:
        made = self.output or self.report
        return self.checkpoint or (made and beside(made, ".resume"))


def replay(settings: Settings, plan: Plan) -> None:
    convert = _parquet() if plan.is_parquet else None
    cluster = connect(settings, [settings.topic] + [settings.labels_topic] * (plan.against == RECORDED))
    moderators = [Moderator.from_settings(settings)]
    if plan.against not in (None, RECORDED):
        moderators.append(Moderator.from_settings(settings.with_model(plan.against or "", plan.against_threshold)))
    with _alone(plan.state), TopicReader(cluster, settings.topic) as reader:
        state = _begin(plan, _describe(settings, plan, moderators), reader)
        recorded = Recorded(cluster, settings, state.ranges) if plan.against == RECORDED else None
        with _sink(cluster, settings, plan, state) as sink:
            saved_at = time.monotonic()
            for group in scan(reader, state.ranges, moderators, settings, state.tally):
                at = emit.now()
                events = [_label(scored, moderators, 0, at) for scored in group.posts]
                for scored, event in zip(group.posts, events if plan.against else (), strict=False):
                    before = recorded.of(scored.record) if recorded else _label(scored, moderators, 1, at)
                    state.comparison.add(scored.post, scored.post.time_s(received_s(scored.record)), before, event)
                if sink:
                    sink.write(events)
                state.left |= {partition: (end, state.left[partition][1]) for partition, end in group.ends.items()}
                if time.monotonic() - saved_at > _SAVE_EVERY_S:
                    _save(plan, state, sink)
                    saved_at = time.monotonic()
            _save(plan, state, sink)
        _finish(plan, state, settings.topic, convert)
    check_source(state.tally)


def _parquet() -> Callable[[Path, Path], None]:
    with needs_extra("parquet"):
        return import_module("tidegate.replay.parquet").convert  # type: ignore[no-any-return]


def _label(scored: Scored, moderators: list[Moderator], which: int, at: str) -> Any:
    verdict, moderator = scored.verdicts[which], moderators[which]
    return verdict and emit.label(scored.post, verdict, moderator.model, moderator.policy, source_of(scored.record), at)


def _describe(settings: Settings, plan: Plan, moderators: list[Moderator]) -> Event:
    return {
        "topic": settings.topic,
        "model": [moderator.model for moderator in moderators],
        "policy": [moderator.policy.id for moderator in moderators],
        "source": settings.model_dump(include=set(SourceSettings.model_fields)),
        "against": plan.against,
        "output": plan.output_topic or (plan.output and plan.output.name),
        **plan.span.described,
    }


@contextmanager
def _alone(state: Path | None) -> Iterator[None]:
    """Two replays into one file would each cut the other's lines."""
    with ExitStack() as stack:
        if state:
            try:
                stack.enter_context(FileLock(lock := beside(state, ".lock"), timeout=0))
            except Timeout:
                raise TidegateError(f"Another replay is using {state}. Give each its own output.") from None
            stack.callback(lock.unlink, missing_ok=True)
        yield


def _begin(plan: Plan, job: Event, reader: TopicReader) -> Checkpoint:
    if plan.state and plan.state.exists() and not plan.overwrite:
        log.info("Resuming from %s", plan.state)
        return Checkpoint.load(plan.state, job)
    if plan.output and plan.output.exists() and plan.output.stat().st_size and not plan.overwrite:
        raise TidegateError(f"{plan.output} exists. Choose another --output, or set --overwrite.")
    if plan.report and not plan.report.parent.is_dir():
        raise TidegateError(f"There is no folder {plan.report.parent} for the report.")
    ranges = plan.span.resolve(reader)
    state = Checkpoint(job=job, left={at: (offsets.start, offsets.stop) for at, offsets in ranges.items()})
    _save(plan, state, None)
    return state


@contextmanager
def _sink(cluster: Cluster, settings: Settings, plan: Plan, state: Checkpoint) -> Iterator[Sink | None]:
    if plan.lines:
        with plan.lines.open("ab") as file:
            yield sinks.File(file, state.output_bytes)
    elif plan.output_topic:
        ensure(settings, [plan.output_topic], cluster.partitions.get(settings.topic, 1), None)
        with Publisher(cluster) as publisher:
            yield sinks.Topic(publisher, plan.output_topic)
    else:
        yield None if plan.against else sinks.Stream()


def _save(plan: Plan, state: Checkpoint, sink: Sink | None) -> None:
    state.output_bytes = sink.secure() if sink else 0
    if plan.state:
        state.save(plan.state)


def _finish(plan: Plan, state: Checkpoint, topic: str, convert: Callable[[Path, Path], None] | None) -> None:
    if convert and plan.lines and plan.output:
        convert(plan.lines, plan.output)
    if plan.report:
        with open_private(plan.report) as file:
            file.write(state.comparison.render(topic))
        before, after = (side.alerts_by_hour.total() for side in (state.comparison.before, state.comparison.after))
        log.info("Alerts: %d before, %d after. Wrote %s, which holds posts' text.", before, after, plan.report)
        if state.comparison.unmatched:
            log.warning("%d posts had no label to compare with.", state.comparison.unmatched)
    if plan.state:
        plan.state.unlink()
    if convert and plan.lines:
        plan.lines.unlink()
