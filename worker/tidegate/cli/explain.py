"""The commands that use a chat model as explainer."""

import logging
import os
import signal
from pathlib import Path
from typing import Annotated, Literal

import typer

from tidegate.cli.options import app, command
from tidegate.errors import needs_extra
from tidegate.settings import (
    DataSettings,
    ExplainSettings,
    KafkaSettings,
    ListenSettings,
    ModelSettings,
    MonitorSettings,
    Settings,
)

log = logging.getLogger(__name__)

rationales = typer.Typer(no_args_is_help=True, help="Tune and score a chat model on HateXplain's marked words.")
app.add_typer(rationales, name="rationales")


@command(ExplainSettings, KafkaSettings, MonitorSettings, ListenSettings, service=True)
def explain(settings: Settings) -> None:
    """Have a chat model mark each alert's hateful words. This sends the alerts' text to `--explain-url`."""
    # Until the service has its own handler, it holds nothing that needs finishing.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    from tidegate.stream import explanations

    explanations.run(settings)


@command(DataSettings, parent=rationales)
def export(
    settings: Settings,
    output: Annotated[Path, typer.Argument(help="A folder for train.jsonl and validation.jsonl.")],
) -> None:
    """Write chat-format JSONL for fine-tuning. It holds hateful text, and none of the test split."""
    with needs_extra("train"):
        from tidegate_train import chats

    for file, count in chats.export(settings.data, output).items():
        log.info("Chats in %s: %d", file, count)


@command(ExplainSettings, DataSettings, ModelSettings, parent=rationales)
def score(
    settings: Settings,
    split: Annotated[Literal["test", "validation"], typer.Option(help="Tune only on validation.")] = "test",
    sample: Annotated[int | None, typer.Option(min=1, help="Ask about this many posts. Default: all.")] = None,
) -> None:
    """Score the chat model's word F1 beside the bundle's, on the same posts. Prints JSON."""
    with needs_extra("train"):
        from tidegate_train.evaluation import explainer

    print(explainer.compare(settings, split, sample).model_dump_json(indent=1))
