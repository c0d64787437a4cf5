"""The public contract: what goes in, and what comes out. `schemas/` is generated from these models."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, Field

Label = Literal["normal", "offensive", "hate"]
Target = Literal["race", "religion", "gender", "sexuality", "origin", "disability", "other"]
Status = Literal["scored", "deleted", "empty", "unsupported_language"]
Stage = Literal["gate", "model"]
Reason = Literal["invalid_json", "invalid_post", "too_large", "model_error"]
RaidKind = Literal["target", "thread", "author"]
ExplanationStatus = Literal["explained", "dropped", "failed", "caseless"]
LABELS: tuple[Label, ...] = get_args(Label)
TARGETS: tuple[Target, ...] = get_args(Target)

SCHEMA_VERSION = 1
MAX_RECORD_BYTES = 4 * 1024 * 1024
MAX_POST_CHARS = 100_000
MAX_TEXT_FIELDS = 1_000
MAX_ID_CHARS = 1_024
MAX_SPANS = 32
MAX_ALERT_CHARS = 4_000
MAX_DEAD_BYTES = 4_096
MAX_SAMPLES = 10

Probability = Annotated[float, Field(ge=0, le=1)]
Identifier = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARS)] | int


class PlainPost(BaseModel, use_attribute_docstrings=True):
    """A record of `posts` under `--source plain`. Unknown fields are ignored."""

    id: Identifier
    """A number is read as its digits."""
    text: Annotated[str, Field(max_length=MAX_POST_CHARS)] | None = None
    """May be left out only where `deleted` is true."""
    author_id: Identifier | None = None
    created_at: str | float | None = None
    revision: Identifier | float | None = None
    """Tells one edit of a post from another."""
    reply_to: Identifier | None = None
    lang: str | None = None
    """The author's claim. The text itself decides its language."""
    deleted: bool | None = None


class _Event(BaseModel, frozen=True, use_attribute_docstrings=True):
    pass


class Scores(_Event, frozen=True):
    normal: Probability
    offensive: Probability
    hate: Probability


class Span(_Event, frozen=True):
    """Code points `start` up to `end` of the original text of `field`."""

    field: str
    start: int
    end: int


class Position(_Event, frozen=True):
    topic: str
    partition: int
    offset: int


class LabelEvent(_Event, frozen=True):
    """A record of `posts.labels`, keyed by `post_id`. The last one for a post is its present state."""

    schema_version: Literal[1]
    event_id: str
    """A hash of post id, revision, content, model and policy. A redelivery repeats it."""
    post_id: str
    revision: str | None
    author_id: str | None
    status: Status
    label: Label | None
    """Null unless `status` is `scored`."""
    scores: Scores | None
    """Null unless `status` is `scored`."""
    alert: bool
    targets: list[Target]
    spans: list[Span] = Field(max_length=MAX_SPANS)
    stage: Stage | None
    """Null unless `status` is `scored`."""
    model: str
    policy: str
    source: Position | None
    """Null where the post did not come from Kafka."""
    scored_at: datetime


class AlertEvent(LabelEvent, frozen=True):
    """A record of `posts.alerts`, keyed by `post_id`: the label event with the post's text."""

    text: str = Field(max_length=MAX_ALERT_CHARS)
    """The post's text fields, joined by newlines. Of a longer post, the part around the first span."""
    text_start: int
    """Where `text` starts in the whole, in code points."""
    truncated: bool
    text_spans: list[tuple[int, int]] = []
    """`spans` as start and end in `text`."""
    alerted_for: Label = "hate"
    """`offensive` where only `offensive_threshold` was reached."""
    thread_id: str | None = None
    posted_at: datetime | None = None
    """When the post was written, by its own word or else by its Kafka timestamp."""


class ExplanationEvent(_Event, frozen=True):
    """A record of `posts.explanations`, keyed by `post_id`: the words that a chat model marked in one alert."""

    schema_version: Literal[1]
    event_id: str
    """A hash of `alert_id` and `model`. A redelivery repeats it, though the model may then mark other words."""
    alert_id: str
    """The alert's `event_id`."""
    post_id: str
    revision: str | None
    status: ExplanationStatus
    """`dropped`: the reply was not the post again. `failed`: the endpoint answers other texts, but not this one.
    `caseless`: the text has no letter with a capital, and was not sent."""
    text_spans: list[tuple[int, int]] = Field(max_length=MAX_SPANS)
    """Start and end, in code points of the alert's `text`. Empty unless `status` is `explained`."""
    model: str
    """The chat model that was asked for."""
    source: Position
    """Where the alert is."""
    explained_at: datetime


class IncidentEvent(_Event, frozen=True):
    """A record of `posts.incidents`, keyed by `incident_id`. The last one for an incident is its present state."""

    schema_version: Literal[1]
    event_id: str
    incident_id: str
    state: Literal["open", "closed"]
    kind: RaidKind
    key: str
    """The target group, thread id or author id whose alerts rose."""
    started_at: datetime
    last_alert_at: datetime
    """These two are by the posts' own times."""
    alerts: int
    """Distinct posts so far."""
    targets: dict[Target, int]
    """Those posts by target group."""
    sample_post_ids: list[str] = Field(max_length=MAX_SAMPLES)
    emitted_at: datetime


class ReviewEvent(_Event, frozen=True):
    """A record of `posts.reviews`, keyed by `review_id`. A null value takes a review back."""

    schema_version: Literal[1]
    review_id: str
    """A hash of the post's id and text, so each version of a post has one review."""
    post_id: str
    text: str
    """As the alert had it."""
    label: Label | None
    """The moderator's. Null where the alert was dismissed with no verdict."""
    alerted_for: Label
    """`hate`, unless the alert was for rudeness."""
    scores: Scores | None
    model: str
    policy: str
    reviewed_at: datetime


class DeadLetter(_Event, frozen=True):
    """A record of `posts.dead`: an input record that could not be labelled."""

    schema_version: Literal[1]
    event_id: str
    """A hash of `source` and the record's bytes. A redelivery repeats it."""
    reason: Reason
    detail: str
    source: Position
    key_base64: str | None
    value_base64: str | None
    truncated: bool
    """Whether the key or the value was cut. The whole record is still at `source`."""
    failed_at: datetime


SCHEMAS: dict[str, type[BaseModel]] = {
    "post": PlainPost,
    "label": LabelEvent,
    "alert": AlertEvent,
    "explanation": ExplanationEvent,
    "incident": IncidentEvent,
    "review": ReviewEvent,
    "dead-letter": DeadLetter,
}
