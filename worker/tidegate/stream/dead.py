"""Dead letters: what they say, and scoring their records again once the cause is mended."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

import orjson
from pydantic import ValidationError

from tidegate import flow, metrics
from tidegate.events import DeadLetter, Reason
from tidegate.post import Post
from tidegate.scoring.moderator import GROUP_POSTS, Moderator
from tidegate.settings import Settings
from tidegate.sources import decode_record, texts_of
from tidegate.stream import outputs
from tidegate.stream.cluster import Cluster
from tidegate.stream.publisher import Publisher
from tidegate.stream.ranges import TopicReader
from tidegate.stream.records import Item, Record

log = logging.getLogger(__name__)


def read_letters(cluster: Cluster, settings: Settings, reason: Reason | None) -> Iterator[DeadLetter]:
    """Each once, though a redelivery may have repeated it."""
    seen: set[str] = set()
    with TopicReader(cluster, settings.dead_topic) as reader:
        for record in reader.read(reader.whole()):
            try:
                letter = DeadLetter.model_validate_json(record.value or b"")
            except ValidationError:
                log.warning("%s[%d] holds no dead letter at %d", record.topic, record.partition, record.offset)
                continue
            if letter.event_id not in seen and reason in (None, letter.reason):
                seen.add(letter.event_id)
                yield letter


@dataclass
class _Labelled:
    """How far the labels of one post have got."""

    offsets: dict[int, int] = field(default_factory=dict)
    times: dict[int, datetime] = field(default_factory=dict)

    def overtakes(self, record: Record, failed_at: datetime) -> bool:
        """Offsets give the order within a partition. Across them there is only the clock."""
        elsewhere = (at for partition, at in self.times.items() if partition != record.partition)
        return self.offsets.get(record.partition, -1) >= record.offset or any(at > failed_at for at in elsewhere)


def redrive(cluster: Cluster, settings: Settings, moderator: Moderator, reason: Reason | None) -> Counter[str]:
    """Scores the original records and emits their labels. It never republishes a record, which would put
    it after the post's later edits, and it passes over a post that has a label as new."""
    failed: defaultdict[int, dict[int, datetime]] = defaultdict(dict)
    for letter in read_letters(cluster, settings, reason):
        if letter.source.topic == settings.topic:
            failed[letter.source.partition][letter.source.offset] = letter.failed_at
    ids = {item.decoded.id for item in _originals(cluster, settings, failed) if isinstance(item.decoded, Post)}
    labelled = _labelled(cluster, settings, ids) if ids else {}
    tally: Counter[str] = Counter()

    def wanted(item: Item) -> bool:
        known = labelled.get(item.decoded.id) if isinstance(item.decoded, Post) else None
        overtaken = bool(known and known.overtakes(item.record, failed[item.record.partition][item.record.offset]))
        tally["already labelled"] += overtaken
        return not overtaken

    groups = flow.take_what_waits(filter(wanted, _originals(cluster, settings, failed)), lambda _: 1, GROUP_POSTS)
    counts: Counter[object] = Counter()
    with Publisher(cluster) as publisher:
        for items, outcomes in flow.overlapped(
            groups, lambda group: moderator.submit(texts_of(i.decoded for i in group))
        ):
            built = outputs.build(items, outcomes, moderator, settings)
            for (metric, *_), amount in built.counts.items():
                counts[metric] += amount
            # Alerts first, since a second run would pass over a post that has its label.
            for topic in (settings.alerts_topic, settings.labels_topic):
                for message in built.messages:
                    if message[0] == topic:
                        publisher.send(*message)
                publisher.flush()
    tally.update(
        {
            "labelled": counts[metrics.POSTS],
            "skipped": counts[metrics.SKIPPED],
            "still dead": counts[metrics.DEAD_LETTERS],
        }
    )
    tally["gone from the topic"] = sum(map(len, failed.values())) - tally.total()
    return tally


def _originals(cluster: Cluster, settings: Settings, failed: dict[int, dict[int, datetime]]) -> Iterator[Item]:
    with TopicReader(cluster, settings.topic) as reader:
        ranges = {
            partition: range(max(held.start, min(failed[partition])), min(held.stop, max(failed[partition]) + 1))
            for partition, held in reader.whole().items()
            if partition in failed
        }
        for record in reader.read(ranges):
            if record.offset in failed[record.partition]:
                yield Item(record, decode_record(record.key, record.value, settings))


def _labelled(cluster: Cluster, settings: Settings, ids: set[str]) -> dict[str, _Labelled]:
    keys = {post_id.encode() for post_id in ids}
    found: defaultdict[str, _Labelled] = defaultdict(_Labelled)
    with TopicReader(cluster, settings.labels_topic) as reader:
        for record in reader.read(reader.whole()):
            if record.key in keys and record.value and (event := orjson.loads(record.value))["source"]:
                known, partition = found[event["post_id"]], event["source"]["partition"]
                known.offsets[partition] = max(known.offsets.get(partition, -1), event["source"]["offset"])
                known.times[partition] = datetime.fromisoformat(event["scored_at"])
    return found
