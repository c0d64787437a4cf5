"""The commands that talk to Kafka."""

import json
import logging
import os
import signal
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Annotated

import typer

from tidegate import logs, times
from tidegate.cli.inputs import Input, InputFile
from tidegate.cli.options import command
from tidegate.errors import RecordError, TidegateError
from tidegate.events import DeadLetter, Position, Reason
from tidegate.files import Entry
from tidegate.files.writers import printable
from tidegate.post import Post
from tidegate.settings import (
    FileSettings,
    KafkaSettings,
    ListenSettings,
    ModelSettings,
    MonitorSettings,
    RaidSettings,
    Settings,
    ShadowSettings,
    SourceSettings,
    WorkerSettings,
)

log = logging.getLogger(__name__)

_DETAILS_SHOWN = 5
_MAX_FEED_BYTES = 1_000_000


@command(ModelSettings)
def demo(
    settings: Settings,
    seconds: Annotated[float | None, typer.Option(min=0, help="End after this long. Default: at Ctrl-C.")] = None,
    rate: Annotated[int, typer.Option(min=1, max=5_000, help="Posts a second.")] = 50,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Of the console. Default: any that is free.")] = 0,
) -> None:
    """Watch the real worker label a sample feed, on a broker in memory. The feed holds hateful text."""
    from tidegate.demo.show import show

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    show(settings, seconds, rate, port)


@command(
    WorkerSettings,
    MonitorSettings,
    ListenSettings,
    KafkaSettings,
    ModelSettings,
    SourceSettings,
    ShadowSettings,
    RaidSettings,
    service=True,
)
def run(settings: Settings) -> None:
    """Run the worker: posts in; labels, alerts, incidents and dead letters out."""
    # Until the worker has its own handler, it holds nothing that needs finishing.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if settings.processes > 1:
        from tidegate.stream import processes

        processes.run(settings)
    else:
        from tidegate.stream import worker

        worker.run(settings)


@command(KafkaSettings)
def topics(
    settings: Settings,
    partitions: Annotated[int, typer.Option(min=1, help="Of each new topic. It caps the number of workers.")] = 6,
    replicas: Annotated[int | None, typer.Option(min=1, help="Default: one on each broker, up to 3.")] = None,
) -> None:
    """Create the topics that are missing, and list them all."""
    from tidegate.stream.topics import ensure_all

    for topic in ensure_all(settings, partitions, replicas):
        print(f"{topic.name}: {'created' if topic.created else 'exists'}, partitions: {topic.partitions}")


@command(KafkaSettings, FileSettings, SourceSettings)
def feed(
    settings: Settings,
    file: InputFile = None,
    jetstream: Annotated[str | None, typer.Option(metavar="URL", help="Bridge Bluesky's stream instead.")] = None,
) -> None:
    """Publish posts from a file, or from Bluesky's Jetstream, keyed by post id."""
    from tidegate.stream.cluster import connect
    from tidegate.stream.publisher import Publisher

    if (file is None) == (jetstream is None):
        raise TidegateError("Give either a FILE (- for stdin) or --jetstream.")
    if jetstream:
        return _bridge(jetstream, settings)
    source, warned = Input(file, settings), False
    with Publisher(connect(settings, [settings.topic])) as publisher, source.entries() as entries:
        for entry in entries:
            value = _as_value(entry) if isinstance(entry.decoded, Post) else entry.decoded
            if source.note(entry, value):
                assert isinstance(entry.decoded, Post) and isinstance(value, bytes)
                publisher.send(settings.topic, entry.decoded.id.encode(), value)
                if not warned and (warned := bool(entry.decoded.created) and not times.parse(entry.decoded.created)):
                    log.warning(
                        "Line %d has a time that is unclear, so raids will go by Kafka's. Use ISO 8601.", entry.line
                    )
    return source.finish("published")


def _as_value(entry: Entry) -> bytes | RecordError:
    # A lone surrogate goes out as the JSON escape that it came in as.
    value = json.dumps(entry.record, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
    if len(value) > _MAX_FEED_BYTES:
        return RecordError("too_large", f"the record is over {_MAX_FEED_BYTES:,} bytes, which Kafka seldom takes")
    return value


def _bridge(url: str, settings: Settings) -> None:
    from tidegate.stream.cluster import connect
    from tidegate.stream.jetstream import bridge

    logs.configure(settings.log_level, service=True)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    log.info("Events published: %d", bridge(url, connect(settings, [settings.topic]), settings, stop))


@command(KafkaSettings, ModelSettings, SourceSettings)
def dead(
    settings: Settings,
    reason: Annotated[Reason | None, typer.Option(help="Only letters with this reason.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each letter, with its record's bytes.")] = False,
    redrive: Annotated[bool, typer.Option("--redrive", help="Score their records again, with these settings.")] = False,
) -> None:
    """List dead letters by reason, or re-drive them once their cause is mended."""
    from tidegate.scoring.moderator import Moderator
    from tidegate.stream import dead
    from tidegate.stream.cluster import connect

    cluster = connect(settings, settings.topics if redrive else [settings.dead_topic])
    if redrive:
        tally = dead.redrive(cluster, settings, Moderator.from_settings(settings), reason)
        print("\n".join(f"{ending}: {count}" for ending, count in sorted(tally.items())))
        raise typer.Exit(1 if tally["still dead"] or tally["gone from the topic"] else 0)
    letters = dead.read_letters(cluster, settings, reason)
    if as_json:
        for letter in letters:
            print(letter.model_dump_json())
    else:
        print(_summary(letters) or "No dead letters.")


def _summary(letters: Iterable[DeadLetter]) -> str:
    details: defaultdict[str, Counter[str]] = defaultdict(Counter)
    examples: dict[str, Position] = {}
    for letter in letters:
        details[letter.reason][letter.detail] += 1
        examples.setdefault(letter.detail, letter.source)
    lines = []
    for reason, counts in sorted(details.items()):
        lines.append(f"{reason}: {counts.total()}")
        for detail, count in counts.most_common(_DETAILS_SHOWN):
            at = examples[detail]
            lines.append(f"{count:>9}  {printable(detail, 100)} (as at {at.topic}[{at.partition}] offset {at.offset})")
    return "\n".join(lines)
