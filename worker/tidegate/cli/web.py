"""`tidegate serve`, and the reviews that its console stores."""

import logging
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from tidegate.cli.options import app, command
from tidegate.files.writers import json_lines
from tidegate.settings import KafkaSettings, ListenSettings, ModelSettings, ServeSettings, Settings

log = logging.getLogger(__name__)

reviews = typer.Typer(no_args_is_help=True, help="What moderators have said of alerts in the console.")
app.add_typer(reviews, name="reviews")


@command(ServeSettings, ListenSettings, ModelSettings, KafkaSettings, service=True)
def serve(settings: Settings) -> None:
    """Serve the HTTP API and the console, and print their address. Only the live queue needs `--brokers`."""
    from tidegate.web import server

    server.run(settings)


@command(KafkaSettings, parent=reviews)
def export(
    settings: Settings,
    output: Annotated[Path | None, typer.Option(help="A `.jsonl` file. Default: stdout.")] = None,
) -> None:
    """Write the reviewed posts as a labelled file for `eval`, `calibrate` and `train`. It holds their text."""
    from tidegate.files.private import open_private
    from tidegate.stream.reviews import labelled_posts

    posts = labelled_posts(settings)
    with open_private(output) if output else nullcontext(sys.stdout) as file:
        file.buffer.write(json_lines(posts))
    log.info("Posts exported: %d", len(posts))
