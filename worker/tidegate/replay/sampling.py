"""Scores the posts that a threshold is chosen on."""

import logging
from collections import Counter
from collections.abc import Iterable

from tidegate import flow, times
from tidegate.errors import RecordError, TidegateError
from tidegate.post import Post, Verdict
from tidegate.replay.calibration import FLOOR, Pace, Sample
from tidegate.replay.scan import check_source, scan
from tidegate.replay.span import Span
from tidegate.scoring.moderator import GROUP_CHARS, Moderator
from tidegate.settings import Settings
from tidegate.stream.cluster import connect
from tidegate.stream.ranges import TopicReader
from tidegate.stream.records import received_s

log = logging.getLogger(__name__)

_POST_CHARS = 160
_LEAST_DAYS = 1 / 24


class Sampler:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._moderator = Moderator.from_settings(settings.model_copy(update={"alert_threshold": FLOOR}))
        self._received, self._written = Pace(), Pace()
        self.in_use = settings.alert_threshold or self._moderator.bundle.manifest.thresholds.alert
        self.model = self._moderator.model
        self.sample = Sample(self._moderator.policy)

    def read_topic(self, span: Span) -> None:
        settings, tally = self._settings, Counter[str]()
        with TopicReader(connect(settings, [settings.topic]), settings.topic) as reader:
            for group in scan(reader, span.resolve(reader), [self._moderator], settings, tally):
                for record, post, (verdict,) in group.posts:
                    if verdict and not post.deleted:
                        self._received.add(received_s(record))
                        self._add(post, verdict, False)
        check_source(tally)

    def read_posts(self, posts: Iterable[tuple[Post, bool]]) -> None:
        """Each with whether it is hateful."""
        groups = flow.take_what_waits(posts, lambda pair: _POST_CHARS + len(pair[0].text), GROUP_CHARS)
        for group, outcomes in flow.overlapped(
            groups, lambda group: self._moderator.submit([p.text for p, _ in group])
        ):
            for (post, hateful), outcome in zip(group, outcomes, strict=True):
                if isinstance(outcome, RecordError):
                    raise outcome
                self._add(post, outcome, hateful)

    def _add(self, post: Post, verdict: Verdict, hateful: bool) -> None:
        self._written.add(times.parse(post.created))
        self.sample.add(post, verdict, hateful)

    def posts_per_day(self) -> float:
        """By when Kafka got them, or, if that was all at once, by when they were written."""
        spans = (pace.days(self.sample.posts) for pace in (self._received, self._written))
        if not (days := next((days for days in spans if days >= _LEAST_DAYS), 0)):
            raise TidegateError(
                "The sample is too small to show a day's traffic: its posts span under an hour, or have no times "
                "that can be read only one way, as ISO 8601 can. Set --posts-per-day."
            )
        if days < 0.9:
            log.warning("The posts span only %.1f hours, and traffic varies through the day.", 24 * days)
        return self.sample.posts / days
