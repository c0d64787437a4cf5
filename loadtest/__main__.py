"""`python -m loadtest`. Each command prints a Markdown table. They need Linux."""

import logging
import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal

import typer

from loadtest import arithmetic, compare, interfaces, raid, scale, web
from loadtest.posts import KINDS, read

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

Posts = Annotated[Path | None, typer.Option(help="JSON Lines with `text`, or a .txt. Default: the demo's feed.")]


def _some(flag: str, given: str, known: Collection[str]) -> list[str]:
    if not set(given.split(",")) <= set(known):
        raise typer.BadParameter(f"{flag} takes some of {', '.join(known)}")
    return given.split(",")


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    posts: Posts = None,
    rates: Annotated[str, typer.Option(help="Arrival rates, in posts a second.")] = "100,50000",
    count: Annotated[int, typer.Option(min=1, help="The most posts to send at each rate.")] = 20_000,
    seconds: Annotated[float, typer.Option(min=1, help="The longest that they arrive for.")] = 15,
    rounds: Annotated[int, typer.Option(min=1, help="Times to run it all. The table gives medians.")] = 1,
    workers: Annotated[str, typer.Option(help="Also: two, free-model.")] = "tidegate,no-gate,tuned,textbook",
    threads: Annotated[int, typer.Option(min=1, help="Each worker's cores, and its model's threads.")] = 1,
    plot: Annotated[Path | None, typer.Option(help="An SVG file for latency against load.")] = None,
) -> None:
    """Tidegate beside its two peers, under a fixed arrival rate on Apache Kafka."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("loadtest").setLevel(logging.INFO)
    if context.invoked_subcommand:
        return
    known = compare.commands(threads)
    chosen = {name: known[name] for name in _some("--workers", workers, known)}
    schedule = [int(rate) for rate in rates.split(",")] * rounds
    results = compare.run(read(posts), chosen, schedule, count, seconds, threads)
    print(compare.table(results))
    if plot:
        plot.write_text(compare.plot(results), "utf-8")


@app.command("interfaces")
def time_interfaces(
    posts: Posts = None, only: str = ",".join(interfaces.INTERFACES), kinds: str = "all", sizes: str = "1,1000,20000"
) -> None:
    """Each interface, on these numbers and kinds of posts: all, short, long, non-ascii or hateful."""
    chosen = _some("--only", only, interfaces.INTERFACES), _some("--kinds", kinds, KINDS)
    for row in interfaces.run(read(posts), *chosen, [int(size) for size in sizes.split(",")]):
        print(row, flush=True)


@app.command("http")
def time_http(posts: Posts = None, seconds: float = 8) -> None:
    """`tidegate serve` beside FastAPI around a DistilBERT pipeline, with one post in each request."""
    print(web.run(read(posts), seconds))


@app.command("raid")
def time_raid(
    posts: Annotated[Path, typer.Option(help="JSON Lines with `text`: 4,000 or more everyday posts.")],
) -> None:
    """The incidents that a stream opens, alone and with a raid in it."""
    print(raid.run(read(posts)))


@app.command("text")
def time_text(posts: Posts = None) -> None:
    """The cost of each step before the model, and how it grows on hostile text."""
    print(scale.steps(read(posts)), scale.hostile(), sep="\n\n")


@app.command("arithmetic")
def time_arithmetic(posts: Posts = None) -> None:
    """The model's operations a second, beside this CPU's limit."""
    print(arithmetic.run(read(posts)))


@app.command("gpu")
def time_gpu(
    posts: Posts = None,
    count: Annotated[int, typer.Option(min=4, help="Posts for each process.")] = 40_000,
    processes: int = os.cpu_count() or 1,
    device: Literal["cuda", "cpu"] = "cuda",
) -> None:
    """Checks each GPU runtime's scores against the CPU's, and times it from text to events."""
    import torch

    from loadtest import gpu

    if device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("Torch finds no GPU.")
    for row in gpu.run(read(posts), count, processes, device):
        print(row, flush=True)


if __name__ == "__main__":
    app()
