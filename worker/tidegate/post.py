"""A post and a verdict as they pass between steps. There is one of each per record, so they are tuples."""

from typing import NamedTuple

from tidegate import times
from tidegate.events import MAX_ID_CHARS, Label, Stage, Status, Target


class Post(NamedTuple):
    id: str
    fields: dict[str, str]
    """Each text field that has text, by its name in the source."""
    revision: str | None = None
    author_id: str | None = None
    deleted: bool = False
    partial: bool = False
    """Some of its text is missing from the record, so only hate in the rest is worth telling."""
    html: dict[str, str] | None = None
    """The original of each field that came as HTML."""
    thread: object = None
    created: object = None
    """These two are as the record has them. Few posts need them, and a bad one is no fault of the post."""

    @property
    def text(self) -> str:
        """All fields are read together, so that a title and its body explain each other."""
        return "\n".join(self.fields.values())

    @property
    def thread_id(self) -> str | None:
        thread = str(self.thread) if type(self.thread) is int else self.thread
        return thread if isinstance(thread, str) and 0 < len(thread) <= MAX_ID_CHARS and thread.isprintable() else None

    def time_s(self, received_s: float) -> float:
        """When it was written, by its own word, but no later than it was received."""
        return min(times.parse(self.created) or received_s, received_s)


class Verdict(NamedTuple):
    status: Status
    label: Label | None = None
    scores: dict[Label, float] | None = None
    alert: bool = False
    targets: tuple[Target, ...] = ()
    spans: tuple[tuple[int, int], ...] = ()
    """Start and end, in code points of the text that was given."""
    stage: Stage | None = None
