"""`python -m loadtest`. Each command prints a Markdown table."""

import json
import logging
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from loadtest import backlog, compare, scale

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

Posts = Annotated[Path | None, typer.Option(help="JSON Lines with `text`. Default: the demo's feed, repeated.")]


def _texts(posts: Path | None) -> list[str]:
    lines = (posts or files("tidegate.demo").joinpath("feed.jsonl")).read_bytes().splitlines()
    return [json.loads(line)["text"] for line in lines if line.strip()]


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    posts: Posts = None,
    rates: Annotated[str, typer.Option(help="Arrival rates, in posts a second.")] = "100,50000",
    count: Annotated[int, typer.Option(min=1, help="The most posts to send at each rate.")] = 20_000,
    seconds: Annotated[float, typer.Option(min=1, help="The longest that they arrive for.")] = 15,
    workers: Annotated[str, typer.Option(help="Which to run.")] = "tidegate,no-gate,tuned,textbook",
    threads: Annotated[int, typer.Option(min=1, help="Threads that run each worker's model.")] = 1,
) -> None:
    """Tidegate beside its two peers, under a fixed arrival rate on Apache Kafka."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("loadtest").setLevel(logging.INFO)
    if context.invoked_subcommand:
        return
    known = compare.commands(threads)
    if not set(workers.split(",")) <= known.keys():
        raise typer.BadParameter(f"--workers takes some of {', '.join(known)}")
    chosen = {name: known[name] for name in workers.split(",")}
    print(compare.run(_texts(posts), chosen, [int(rate) for rate in rates.split(",")], count, seconds))


@app.command("backlog")
def drain_backlogs(posts: Posts = None, sizes: str = "100000,1000000") -> None:
    """The worker's memory while it drains backlogs of these sizes."""
    print(backlog.run(_texts(posts), [int(size) for size in sizes.split(",")]))


@app.command("text")
def time_text(posts: Posts = None) -> None:
    """The cost of each step before the model, and how it grows on hostile text."""
    print(scale.steps(_texts(posts)), scale.hostile(), sep="\n\n")


@app.command("score")
def time_score(posts: Posts = None, sizes: str = "1,20000,200000") -> None:
    """`tidegate score` on files of these sizes, in each format."""
    print(scale.files(_texts(posts), [int(size) for size in sizes.split(",")]))


if __name__ == "__main__":
    app()
