"""A post and a verdict as they pass between steps. There is one of each per record, so they are tuples."""

from typing import NamedTuple

from tidegate.events import Label, Stage, Status, Target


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

    @property
    def text(self) -> str:
        """All fields are read together, so that a title and its body explain each other."""
        return "\n".join(self.fields.values())


class Verdict(NamedTuple):
    status: Status
    label: Label | None = None
    scores: dict[Label, float] | None = None
    alert: bool = False
    targets: tuple[Target, ...] = ()
    spans: tuple[tuple[int, int], ...] = ()
    """Start and end, in code points of the text that was given."""
    stage: Stage | None = None
