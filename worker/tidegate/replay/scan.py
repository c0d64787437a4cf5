"""A range of a topic, decoded and scored as the worker would, in groups and in order."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from tidegate import flow
from tidegate.errors import RecordError, TidegateError
from tidegate.post import Post, Verdict
from tidegate.scoring.moderator import GROUP_CHARS, Moderator, Outcome
from tidegate.settings import SourceSettings
from tidegate.sources import Skip, conclude, decode_record, texts_of
from tidegate.sources.mismatch import Watch
from tidegate.stream.ranges import Ranges, TopicReader
from tidegate.stream.records import Item, Record

log = logging.getLogger(__name__)

_RECORD_BYTES = 128
_BAD_SHOWN = 10
_LOG_EVERY_S = 10


class Scored(NamedTuple):
    record: Record
    post: Post
    verdicts: list[Verdict | None]
    """One for each moderator. None where it gives no label."""


class Group(NamedTuple):
    posts: list[Scored]
    """Those that the first moderator labels."""
    ends: dict[int, int]
    """By partition, the offset after the group."""


def scan(
    reader: TopicReader, ranges: Ranges, moderators: Sequence[Moderator], settings: SourceSettings, tally: Counter[str]
) -> Iterator[Group]:
    """`tally` counts the records that are `posts`, `skipped` or `bad`, up to the group that was last given."""
    watch = Watch(settings)

    def items() -> Iterator[Item]:
        for record in reader.read(ranges):
            item = Item(record, decode_record(record.key, record.value, settings))
            watch.see(record.value, item.decoded)
            yield item

    def submit(group: Sequence[Item]) -> Future[list[Outcome]]:
        return moderators[0].submit(texts_of(item.decoded for item in group))

    groups = flow.take_what_waits(items(), lambda item: _RECORD_BYTES + len(item.record.value or b""), GROUP_CHARS)
    with _Progress(ranges) as progress:
        for group, outcomes in flow.overlapped(groups, submit):
            decoded = [item.decoded for item in group]
            others = [other.submit(texts_of(decoded)).result() for other in moderators[1:]]
            posts = []
            for (record, post), *endings in zip(
                group, *(conclude(decoded, each) for each in (outcomes, *others)), strict=True
            ):
                first = endings[0]
                tally[
                    "bad" if isinstance(first, RecordError) else "skipped" if isinstance(first, Skip) else "posts"
                ] += 1
                if isinstance(first, RecordError) and tally["bad"] <= _BAD_SHOWN:
                    log.warning("%s[%d] offset %d: %s", record.topic, record.partition, record.offset, first)
                if isinstance(first, Verdict):
                    posts.append(
                        Scored(record, post, [each if isinstance(each, Verdict) else None for each in endings])
                    )
            ends = {record.partition: record.offset + 1 for record, _ in group}
            yield Group(posts, ends)
            progress.reach(ends)
    if reader.expired:
        log.warning("Retention removed %d records of the range before they were read.", reader.expired)
    log.info("Posts: %d. Other records: %d. Bad records: %d.", tally["posts"], tally["skipped"], tally["bad"])


def check_source(tally: Counter[str]) -> None:
    if tally["bad"] and not tally["posts"]:
        raise TidegateError("No record of the range is a post. Check --source.")


class _Progress(Progress):
    """A bar on a terminal, and elsewhere a line now and then."""

    def __init__(self, ranges: Ranges) -> None:
        console = Console(stderr=True)
        super().__init__(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=console,
            transient=True,
            disable=not console.is_terminal,
            redirect_stdout=False,
        )
        self._ranges, self._reached = ranges, dict[int, int]()
        self._total = sum(map(len, ranges.values()))
        self._task = self.add_task("Records", total=self._total)
        self._started = self._logged = time.monotonic()
        log.info("Reading %d records of %d partitions", self._total, len(ranges))

    def reach(self, ends: dict[int, int]) -> None:
        self._reached |= ends
        done, now = sum(end - self._ranges[at].start for at, end in self._reached.items()), time.monotonic()
        self.update(self._task, completed=done)
        if self.disable and now - self._logged > _LOG_EVERY_S:
            self._logged, left_s = now, (now - self._started) * (self._total - done) / done
            log.info(
                "Read %d of %d records (%d%%); about %.0f s left", done, self._total, 100 * done // self._total, left_s
            )
