"""Reads what moderators have decided."""

from tidegate.emit import Event
from tidegate.events import ReviewEvent
from tidegate.settings import KafkaSettings
from tidegate.stream.cluster import connect
from tidegate.stream.ranges import TopicReader
from tidegate.stream.records import parsed


def labelled_posts(settings: KafkaSettings) -> list[Event]:
    """The last word on each, as plain posts with a label."""
    latest: dict[bytes | None, ReviewEvent] = {}
    with TopicReader(connect(settings, [settings.reviews_topic]), settings.reviews_topic) as reader:
        for record in reader.read(reader.whole()):
            latest.pop(record.key, None)
            for _, review in parsed(ReviewEvent, [record]):
                latest[record.key] = review
    reviews = sorted(latest.values(), key=lambda review: review.reviewed_at)
    return [{"id": each.post_id, "text": each.text, "label": each.label} for each in reviews if each.label]
