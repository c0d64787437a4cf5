"""Bridges Bluesky's Jetstream to the topic of posts. The topic itself is the saved cursor."""

import logging
import threading
from collections.abc import Iterator
from urllib.parse import parse_qsl, urlencode, urlsplit

from websockets.exceptions import InvalidStatus, InvalidURI, WebSocketException
from websockets.sync.client import connect
from websockets.typing import Subprotocol

from tidegate.errors import TidegateError
from tidegate.events import MAX_RECORD_BYTES
from tidegate.post import Post
from tidegate.settings import KafkaSettings, SourceSettings
from tidegate.sources import Skip, bluesky, decode_json
from tidegate.sources.record import parse_or_none
from tidegate.stream.cluster import Cluster
from tidegate.stream.publisher import Publisher
from tidegate.stream.ranges import TopicReader
from tidegate.stream.records import partition_of

log = logging.getLogger(__name__)

_BLUESKY = SourceSettings(source="bluesky")
_TAIL_RECORDS = 100
_FIRST_RETRY_S, _LAST_RETRY_S = 0.25, 30
_POLL_S = 0.5
# The first format's cursor is in microseconds. The 2026 format's is a far smaller count.
_MICROSECONDS = 10**15
_REWIND_US = 120 * 10**6
_REWIND_EVENTS = 200_000


class Progress:
    """Tells a redelivered event from a new one. Cursors never fall within one connection, but can tie."""

    def __init__(self) -> None:
        self.cursor: int | None = None
        self._tied: set[bytes] = set()

    def is_new(self, cursor: int | None, event: bytes) -> bool:
        if cursor is None:
            return True
        if self.cursor is not None and (cursor < self.cursor or event in self._tied):
            return False
        if cursor != self.cursor:
            self.cursor, self._tied = cursor, set()
        self._tied.add(event)
        return True


def bridge(url: str, cluster: Cluster, settings: KafkaSettings, stop: threading.Event) -> int:
    """Publishes posts, edits and deletes until `stop`, keyed by post. Returns how many."""
    by_partition = _resume(cluster, settings.topic, timed=not _is_2026(url))
    overall, published = Progress(), 0
    overall.cursor = _safe_start([progress.cursor for progress in by_partition.values() if progress.cursor])
    with Publisher(cluster) as publisher:
        for event in _events(url, overall, stop):
            if event is None:
                publisher.flush()
                continue
            record = parse_or_none(event)
            cursor, decoded = bluesky.cursor(record), decode_json(record, _BLUESKY)
            if not overall.is_new(cursor, event) or isinstance(decoded, Skip):
                continue
            # An event that cannot be read goes on too, so that the worker makes a dead letter of it.
            key = decoded.id.encode() if isinstance(decoded, Post) else event[:64]
            if by_partition[partition_of(key, len(by_partition))].is_new(cursor, event):
                publisher.send(settings.topic, key, event)
                published += 1
    return published


def _resume(cluster: Cluster, topic: str, timed: bool) -> dict[int, Progress]:
    """A cursor of the other format means nothing to this server."""
    with TopicReader(cluster, topic) as reader:
        tails = {partition: offsets[-_TAIL_RECORDS:] for partition, offsets in reader.whole().items()}
        by_partition = {partition: Progress() for partition in tails}
        for record in reader.read(tails):
            cursor = bluesky.cursor(parse_or_none(record.value))
            if cursor and (cursor > _MICROSECONDS) == timed:
                by_partition[record.partition].is_new(cursor, record.value or b"")
    return by_partition


def _safe_start(cursors: list[int]) -> int | None:
    """A killed bridge may have left any partition behind the others, but not by more than a delivery takes."""
    if not cursors:
        return None
    return max(min(cursors), max(cursors) - (_REWIND_US if max(cursors) > _MICROSECONDS else _REWIND_EVENTS))


def _events(url: str, progress: Progress, stop: threading.Event) -> Iterator[bytes | None]:
    """Reconnects from the cursor for ever. Gives None when the stream is quiet."""
    wait_s, connected, host = _FIRST_RETRY_S, False, urlsplit(url).hostname
    while not stop.is_set():
        try:
            protocols = [Subprotocol("xrpc.v1.json")] if _is_2026(url) else None
            with connect(
                _address(url, progress.cursor),
                subprotocols=protocols,
                max_size=MAX_RECORD_BYTES,
                close_timeout=1,
            ) as socket:
                log.info("Reading %s from %s", host, f"cursor {progress.cursor}" if progress.cursor else "now")
                connected = True
                while not stop.is_set():
                    try:
                        yield socket.recv(_POLL_S, decode=False)
                        wait_s = _FIRST_RETRY_S
                    except TimeoutError:
                        yield None
        except InvalidURI:
            raise TidegateError("--jetstream needs a ws:// or wss:// address.") from None
        except (OSError, WebSocketException) as error:
            status = error.response.status_code if isinstance(error, InvalidStatus) else None
            cause = f"HTTP {status}" if status else type(error).__name__
            if status == 400 and progress.cursor:
                raise TidegateError(
                    f"{host} refused the cursor {progress.cursor}, which may be older than it keeps. "
                    "To go on and leave a gap, put a newer ?cursor= in the address."
                ) from None
            if not connected:
                raise TidegateError(f"Cannot read Jetstream at {host} ({cause}). Check --jetstream.") from None
            log.warning("Lost %s (%s). Trying again in %.2g s", host, cause, wait_s)
            yield None
            stop.wait(wait_s)
            wait_s = min(2 * wait_s, _LAST_RETRY_S)


def _address(url: str, cursor: int | None) -> str:
    parts = urlsplit(url)
    query = parse_qsl(parts.query)
    collections = "collections" if _is_2026(url) else "wantedCollections"
    if collections not in dict(query):
        query.append((collections, bluesky.COLLECTION))
    if cursor:
        given = dict(query).get("cursor", "")
        query = [(name, value) for name, value in query if name != "cursor"]
        # One before, since events can share a cursor and the server may start after it.
        query.append(("cursor", str(max(cursor - 1, int(given) if given.isdecimal() else 0))))
    return parts._replace(query=urlencode(query)).geturl()


def _is_2026(url: str) -> bool:
    return "/xrpc/" in urlsplit(url).path
