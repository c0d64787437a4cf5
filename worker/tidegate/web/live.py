"""Keeps the queue up with Kafka, and stores reviews there."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import AsyncExitStack
from typing import Annotated

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, ValidationError

from tidegate.errors import describe
from tidegate.events import AlertEvent, IncidentEvent, Label, LabelEvent, ReviewEvent, Target
from tidegate.settings import KafkaSettings
from tidegate.stream.cluster import Cluster
from tidegate.stream.records import Record, parsed
from tidegate.stream.tail import WAIT_S, Tail
from tidegate.web.queue import MAX_ALERTS, MAX_INCIDENTS, Queue, QueueView
from tidegate.web.replies import Refusal, body_of, described

log = logging.getLogger(__name__)

_RETRY_S = 2
_STALE_S = 10
_WRITE_S = 10
_LABELS_AT_ONCE, _NEAR_THE_END = 20_000, 1_000
_CLOCK_SKEW_MS = 60_000


class ReviewRequest(BaseModel, use_attribute_docstrings=True):
    post_id: str
    review_id: str
    """From the queue. It names the text that the moderator saw."""
    label: Label | None
    """Null dismisses the alert with no verdict."""


class Live:
    def __init__(self, settings: KafkaSettings, cluster: Cluster) -> None:
        self._settings = settings
        self._cluster = cluster
        self._producer: AIOKafkaProducer | None = None
        self._current_at = time.monotonic()
        self._loaded = False
        self.queue = Queue()

    @property
    def trouble(self) -> str | None:
        if time.monotonic() - self._current_at > _STALE_S:
            return "Kafka is not answering, or the console is far behind it."
        return None if self._loaded else "Reading the latest alerts."

    async def run(self) -> None:
        while True:
            try:
                await self._follow()
            except KafkaError as error:
                log.warning("The queue cannot be read (%s). Check Kafka, and this user's rights.", type(error).__name__)
                await asyncio.sleep(_RETRY_S)

    async def store(self, review_id: str, review: ReviewEvent | None) -> None:
        """Returns once Kafka has it."""
        value = review and review.model_dump_json().encode()
        try:
            if not self._producer:
                raise TimeoutError
            async with asyncio.timeout(_WRITE_S):
                await self._producer.send_and_wait(self._settings.reviews_topic, value, review_id.encode())
        except (KafkaError, TimeoutError) as error:
            raise Refusal(503, f"Kafka did not take the review ({type(error).__name__}).") from None
        self.queue.on_review(review_id, review)

    async def _follow(self) -> None:
        names = self._settings
        topics = names.reviews_topic, names.alerts_topic, names.incidents_topic, names.labels_topic
        async with AsyncExitStack() as stack:
            tails = [await stack.enter_async_context(Tail(self._cluster, topic)) for topic in topics]
            self._producer = await stack.enter_async_context(
                AIOKafkaProducer(**self._cluster.options, enable_idempotence=True)
            )
            stack.callback(setattr, self, "_producer", None)
            reviews, alerts, incidents, labels = tails
            await alerts.start_at_last(MAX_ALERTS)
            await incidents.start_at_last(2 * MAX_INCIDENTS)
            # Nothing is shown until it is known which posts have been deleted.
            queue, now_s = Queue(), time.time()
            await _catch_up(queue, reviews, alerts, incidents)
            oldest_s = min([now_s, *(case.alert.scored_at.timestamp() for case in queue.cases.values())])
            await labels.start_at_time(int(1000 * oldest_s) - _CLOCK_SKEW_MS)
            async for records in labels.to_the_end():
                _see_labels(queue, records)
            self.queue, self._loaded, self._current_at = queue, True, time.monotonic()
            while not any(tail.has_grown for tail in tails):
                # A label waits until its post's earlier alert has surely been read.
                records = await labels.poll(_LABELS_AT_ONCE)
                while len(records) < _LABELS_AT_ONCE and await labels.behind() > _NEAR_THE_END:
                    records += await labels.poll(_LABELS_AT_ONCE)
                keeping_up = len(records) < _LABELS_AT_ONCE
                await asyncio.sleep(WAIT_S / (2 if keeping_up else 10))
                await _catch_up(queue, reviews, alerts, incidents)
                _see_labels(queue, records)
                if keeping_up:
                    self._current_at = time.monotonic()


async def _catch_up(queue: Queue, reviews: Tail, alerts: Tail, incidents: Tail) -> None:
    async for records in reviews.to_the_end():
        for record in records:
            review = next((event for _, event in parsed(ReviewEvent, [record])), None)
            queue.on_review((record.key or b"").decode(errors="replace"), review)
    async for records in alerts.to_the_end():
        for _, alert in parsed(AlertEvent, records):
            queue.on_alert(alert)
    async for records in incidents.to_the_end():
        for _, incident in parsed(IncidentEvent, records):
            queue.on_incident(incident)


def _see_labels(queue: Queue, records: Iterable[Record]) -> None:
    """Nearly all are of other posts, and are passed over by their keys."""
    for _, label in parsed(LabelEvent, (record for record in records if record.key in queue.cases)):
        queue.on_label(label)


def routes(live: Live | None) -> APIRouter:
    router = APIRouter(prefix="/v1")

    def connected() -> Live:
        if not live:
            raise Refusal(404, "There is no live queue. Start the server with --brokers.")
        return live

    @router.get("/queue", **described(QueueView, 400, 404))
    async def queue(target: Target | None = None) -> QueueView:
        """Alerts with no review, worst first, and incidents."""
        return connected().queue.view(target, connected().trouble)

    @router.post("/reviews", **described(ReviewEvent, 404, 409, 429, 503, takes=ReviewRequest))
    async def review(request: Request) -> ReviewEvent:
        """Confirms, relabels or dismisses an alert, in place of any earlier review."""
        try:
            asked = ReviewRequest.model_validate(await body_of(request))
        except ValidationError as error:
            raise Refusal(400, describe(error)) from None
        case = connected().queue.cases.get(asked.post_id.encode(errors="replace"))
        if not case or case.review_id != asked.review_id or (case.state == "deleted" and asked.label):
            raise Refusal(409, "That post has changed, or has left the queue.")
        await connected().store(case.review_id, event := case.reviewed(asked.label))
        return event

    @router.delete("/reviews/{review_id}", status_code=204, **described(None, 400, 404, 503))
    async def take_back(review_id: Annotated[str, Path(pattern="^[0-9a-f]{32}$")]) -> Response:
        """Its text leaves Kafka at the next compaction."""
        await connected().store(review_id, None)
        return Response(status_code=204)

    return router
