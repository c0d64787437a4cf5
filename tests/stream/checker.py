"""The one checker of the promise: every record ends as a label, a counted skip or a dead letter."""

from typing import NamedTuple

from tidegate.events import AlertEvent, DeadLetter, LabelEvent


class Sent(NamedTuple):
    key: bytes | None
    value: bytes | None
    ending: str
    """`label`, `skip` or `dead`."""


def check(sent, labels, alerts, dead):
    """`sent` is by (partition, offset), and the rest are events in their topics' order. Returns the repeats."""
    repeats = 0
    for ending, events, schema in (("label", labels, LabelEvent), ("dead", dead, DeadLetter)):
        first = {}
        for event in events:
            schema.model_validate(event, extra="forbid")
            original = first.setdefault(_position(event), event)
            assert _timeless(event) == _timeless(original), "a repeat differs from its first delivery"
        expected = {position for position, record in sent.items() if record.ending == ending}
        assert not (lost := expected - first.keys()), f"missing: {len(lost)} of kind {ending}, such as {min(lost)}"
        assert not (extra := first.keys() - expected), (
            f"unexpected: {len(extra)} of kind {ending}, such as {min(extra)}"
        )
        repeats += len(events) - len(first)

    newest = {}
    for post_id, (partition, offset) in dict.fromkeys((event["post_id"], _position(event)) for event in labels):
        assert offset > newest.get((post_id, partition), -1), f"out of order: {post_id} at offset {offset}"
        newest[post_id, partition] = offset

    for alert in alerts:
        AlertEvent.model_validate(alert, extra="forbid")
    raised = {(event["event_id"], _position(event)) for event in labels if event["alert"]}
    assert raised == {(alert["event_id"], _position(alert)) for alert in alerts}, "alerts differ from their labels"
    return repeats


def _position(event):
    return event["source"]["partition"], event["source"]["offset"]


def _timeless(event):
    return {name: value for name, value in event.items() if name not in ("scored_at", "failed_at")}
