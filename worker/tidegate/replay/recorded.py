"""The labels that the worker gave, looked up by where each post is. They wait on disk, so memory stays flat."""

import logging
import sqlite3
from collections.abc import Iterator

import orjson

from tidegate.emit import Event
from tidegate.events import LabelEvent
from tidegate.settings import KafkaSettings
from tidegate.stream.cluster import Cluster
from tidegate.stream.ranges import Ranges, TopicReader
from tidegate.stream.records import Record, parsed

log = logging.getLogger(__name__)

_KEPT = {"label", "status", "scores", "alert", "targets", "spans", "model", "policy"}


class Recorded:
    def __init__(self, cluster: Cluster, settings: KafkaSettings, ranges: Ranges) -> None:
        """Reads the whole topic of labels. Of a post that was labelled twice, the later label counts."""
        log.info("Reading the labels in %s", settings.labels_topic)
        # With no name, it is a temporary file that goes when the process does.
        self._table = sqlite3.connect("")
        self._table.execute("CREATE TABLE labels (part, place, event, PRIMARY KEY (part, place)) WITHOUT ROWID")
        with TopicReader(cluster, settings.labels_topic) as reader:
            self._table.executemany("REPLACE INTO labels VALUES (?, ?, ?)", _rows(reader, settings.topic, ranges))

    def of(self, record: Record) -> Event | None:
        query = "SELECT event FROM labels WHERE part = ? AND place = ?"
        row = self._table.execute(query, (record.partition, record.offset)).fetchone()
        return row and orjson.loads(row[0])  # type: ignore[no-any-return]


def _rows(reader: TopicReader, topic: str, ranges: Ranges) -> Iterator[tuple[int, int, str]]:
    for _, event in parsed(LabelEvent, reader.read(reader.whole())):
        if (at := event.source) and at.topic == topic and at.offset in ranges.get(at.partition, ()):
            yield at.partition, at.offset, event.model_dump_json(include=_KEPT)
