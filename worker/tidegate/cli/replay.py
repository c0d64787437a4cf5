"""`tidegate replay`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from tidegate.cli.options import command
from tidegate.errors import TidegateError
from tidegate.settings import TOPIC_NAME, KafkaSettings, ModelSettings, Settings, SourceSettings

_BOUND = "an age like 7d, an ISO time (UTC unless it says otherwise), an offset, or offsets like 0=120,1=95"
From = Annotated[str | None, typer.Option("--from", help=f"Where to start: {_BOUND}. Default: the oldest post.")]
To = Annotated[str | None, typer.Option("--to", help="Where to stop, in the same terms. Default: the newest post.")]


@command(KafkaSettings, ModelSettings, SourceSettings)
def replay(
    settings: Settings,
    start: From = None,
    end: To = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Only share I, from 0, of the partitions.")] = None,
    output: Annotated[Path | None, typer.Option(help="A `.jsonl` or `.parquet` file. Default: stdout.")] = None,
    output_topic: Annotated[str | None, typer.Option(help="A topic for the labels, made if it is missing.")] = None,
    allow_live: Annotated[bool, typer.Option("--allow-live", help="Let that be the worker's labels topic.")] = False,
    against: Annotated[
        str | None, typer.Option(help="Compare with a bundle, `default`, or the worker's `recorded` labels.")
    ] = None,
    against_threshold: Annotated[float | None, typer.Option(min=1e-4, max=1, help="That bundle's threshold.")] = None,
    report: Annotated[Path | None, typer.Option(help="The comparison's page. Default: replay.html.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="Where progress is kept. Default: by the output.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start anew, in place of what is there.")] = False,
) -> None:
    """Score a range of the topic again, apart from the worker. Run it again to resume."""
    from tidegate.replay.job import Plan, replay
    from tidegate.replay.span import Span

    if output and output_topic:
        raise TidegateError("Give --output or --output-topic, not both.")
    if output and output.suffix.lower() not in (".jsonl", ".ndjson", ".json", ".parquet", ""):
        raise TidegateError("--output takes a .jsonl or a .parquet file. A comparison's page goes to --report.")
    if report and not against:
        raise TidegateError("--report needs --against.")
    if against_threshold and against in (None, "recorded"):
        raise TidegateError("--against-threshold needs --against with a bundle.")
    if output_topic is not None:
        _check_topic(output_topic, settings, allow_live)
    report = report or (Path("replay.html") if against else None)
    for path in filter(None, (output, report, checkpoint)):
        if path.exists() and not path.is_file():
            raise TidegateError(f"{path} is not a file.")
    span = Span(start, end, shard)
    replay(settings, Plan(span, output, output_topic, against, against_threshold, report, checkpoint, overwrite))


def _check_topic(topic: str, settings: Settings, allow_live: bool) -> None:
    if not re.fullmatch(TOPIC_NAME, topic):
        raise TidegateError("--output-topic takes letters, digits, dots, hyphens and underscores.")
    if topic == settings.labels_topic and not allow_live:
        raise TidegateError(
            f"In {topic}, a replayed label would follow a post's later ones. Set --allow-live to mean it."
        )
    if topic != settings.labels_topic and topic in (*settings.topics, settings.incidents_topic, settings.reviews_topic):
        raise TidegateError(f"{topic} is not for labels. Choose another --output-topic.")
