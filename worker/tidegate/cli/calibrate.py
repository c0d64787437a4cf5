"""`tidegate calibrate`."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from tidegate.cli.inputs import Input, LabelColumn, LabelNames
from tidegate.cli.options import command
from tidegate.cli.replay import From, To
from tidegate.errors import TidegateError
from tidegate.files import labelled
from tidegate.post import Post
from tidegate.settings import FileSettings, KafkaSettings, ModelSettings, Settings, SourceSettings

log = logging.getLogger(__name__)


@command(KafkaSettings, ModelSettings, FileSettings, SourceSettings)
def calibrate(
    settings: Settings,
    file: Annotated[Path | None, typer.Argument(help="Posts, in place of the topic; - for stdin.")] = None,
    alerts_per_day: Annotated[float | None, typer.Option(min=1e-3, help="The budget.")] = None,
    posts_per_day: Annotated[float | None, typer.Option(min=1, help="Default: by the posts' times.")] = None,
    precision: Annotated[float | None, typer.Option(min=0, max=1, help="The share of alerts to be hate.")] = None,
    label_column: LabelColumn = "label",
    labels: LabelNames = "",
    start: From = None,
    end: To = None,
    report: Annotated[Path | None, typer.Option(help="Also plot the trade-off on this HTML page.")] = None,
) -> None:
    """Choose the alert threshold for a budget or, from a labelled FILE, for a precision. Prints the setting."""
    from tidegate.replay.sampling import Sampler
    from tidegate.replay.span import Span
    from tidegate.replay.trade_off import TradeOff

    if (alerts_per_day is None) == (precision is None):
        raise TidegateError("Give either --alerts-per-day or --precision.")
    if file and (start or end):
        raise TidegateError("--from and --to choose from the topic, not from a FILE.")
    if precision is not None and not file:
        raise TidegateError("--precision needs a FILE of labelled posts, such as `tidegate reviews export` writes.")
    span, sampler = Span(start, end), Sampler(settings)
    if file and precision is not None:
        sampler.read_posts((post, gold == "hate") for post, gold in labelled.read(file, settings, label_column, labels))
        chosen, posts_per_day = sampler.sample.for_precision(precision, sampler.in_use), None
    else:
        if file:
            sampler.read_posts(_unlabelled(file, settings))
        else:
            sampler.read_topic(span)
        posts_per_day = posts_per_day or sampler.posts_per_day()
        chosen = sampler.sample.for_budget(alerts_per_day or 0, posts_per_day)
    trade_off = TradeOff(sampler.sample, chosen, sampler.model, posts_per_day)
    Console(stderr=True).print(trade_off)
    log.info("%s", trade_off.summary)
    if chosen.threshold < 0.5:
        log.warning("Below 0.5, some posts that alert are likelier not to be hate. A higher threshold may serve.")
    print(f"alert_threshold = {chosen.threshold}")
    if report:
        report.write_text(trade_off.render(), "utf-8")


def _unlabelled(file: Path, settings: Settings) -> Iterator[tuple[Post, bool]]:
    source = Input(file, settings)
    with source.entries() as entries:
        for entry in entries:
            if source.note(entry, entry.decoded) and isinstance(entry.decoded, Post) and not entry.decoded.deleted:
                yield entry.decoded, False
    source.finish("read")
