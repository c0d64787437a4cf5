"""What Kafka records turn into: labels, alerts, dead letters and counted skips."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from tidegate import emit, metrics
from tidegate.errors import RecordError
from tidegate.post import Post
from tidegate.scoring.moderator import Moderator, Outcome
from tidegate.settings import KafkaSettings
from tidegate.sources import Skip, conclude
from tidegate.stream.records import Item, Message, received_s, source_of


@dataclass
class Outputs:
    messages: list[Message] = field(default_factory=list)
    counts: Counter[tuple[Any, ...]] = field(default_factory=Counter)
    """By metric and its labels."""

    def count(self) -> None:
        """Call once Kafka has acknowledged the messages."""
        for (metric, *labels), amount in self.counts.items():
            (metric.labels(*labels) if labels else metric).inc(amount)


def build(items: Sequence[Item], outcomes: Sequence[Outcome], moderator: Moderator, topics: KafkaSettings) -> Outputs:
    """`outcomes` are those of the items that are posts."""
    outputs, at, labels_topic = Outputs(), emit.now(), topics.labels_topic
    messages, counts, model, policy = outputs.messages, outputs.counts, moderator.model, moderator.policy
    for (record, post), result in zip(items, conclude((item.decoded for item in items), outcomes), strict=True):
        source = source_of(record)
        if isinstance(result, RecordError):
            letter = emit.dead_letter(result, record.key, record.value, source, at)
            messages.append((topics.dead_topic, letter["event_id"].encode(), orjson.dumps(letter)))
            counts[metrics.DEAD_LETTERS, result.reason] += 1
        elif isinstance(result, Skip):
            counts[metrics.SKIPPED, result.reason] += 1
        else:
            assert isinstance(post, Post)
            event, key = emit.label(post, result, model, policy, source, at), post.id.encode()
            messages.append((labels_topic, key, orjson.dumps(event)))
            counts[metrics.POSTS, event["status"], event["label"] or "none", event["stage"] or "none"] += 1
            if event["alert"]:
                messages.append(
                    (
                        topics.alerts_topic,
                        key,
                        orjson.dumps(emit.alert(event, post, result, policy, received_s(record))),
                    )
                )
                counts[(metrics.ALERTS,)] += 1
    return outputs
