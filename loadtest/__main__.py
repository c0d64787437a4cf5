"""`python -m loadtest`: Tidegate beside its two peers, on Apache Kafka, in one run."""

import json
import logging
import sys
import tempfile
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from loadtest import broker
from loadtest.peers import ENCODER, tuned
from loadtest.trial import Command, Result, Trial
from tidegate.scoring.bundle import MANIFEST

log = logging.getLogger("loadtest")

_PEER_MODEL = Path.home() / ".cache" / "tidegate" / "tuned-peer"
_GRACE_S = 3


def _commands(threads: int) -> dict[str, Command]:
    python = [sys.executable, "-m"]

    def tidegate(*flags: str) -> Command:
        run = [*python, "tidegate", "run", "--threads", str(threads), *flags]
        return lambda brokers, topic: [*run, "--brokers", brokers, "--topic", topic, "--group", topic]

    def peer(name: str, model: object) -> Command:
        return lambda brokers, topic: [
            *python,
            f"loadtest.peers.{name}",
            brokers,
            topic,
            str(threads),
            str(model),
        ]

    return {
        "tidegate": tidegate(),
        "no-gate": tidegate("--no-gate"),
        "tuned": peer("tuned", _PEER_MODEL),
        "textbook": peer("textbook", ENCODER),
    }


def main(
    posts: Annotated[Path | None, typer.Option(help="JSON Lines with `text`. Default: the demo's feed.")] = None,
    rates: Annotated[str, typer.Option(help="Arrival rates, in posts a second.")] = "100,50000",
    count: Annotated[int, typer.Option(min=1, help="The most posts to send at each rate.")] = 20_000,
    seconds: Annotated[float, typer.Option(min=1, help="The longest that they arrive for.")] = 15,
    workers: Annotated[str, typer.Option(help="Which to run.")] = "tidegate,no-gate,tuned,textbook",
    threads: Annotated[int, typer.Option(min=1, help="Threads that run each worker's model.")] = 1,
    output: Annotated[Path | None, typer.Option(help="Also write the results here, as JSON.")] = None,
) -> None:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    commands, names = _commands(threads), workers.split(",")
    if problem := broker.missing_tools() or (set(names) - set(commands) and f"--workers: {', '.join(commands)}"):
        raise SystemExit(problem)
    lines = (posts or files("tidegate.demo").joinpath("feed.jsonl")).read_bytes().splitlines()
    texts = [json.loads(line)["text"] for line in lines if line.strip()]
    if "tuned" in names and not (_PEER_MODEL / MANIFEST).exists():
        log.info("Quantising DistilBERT for the tuned peer")
        tuned.build(_PEER_MODEL, texts)
    results: dict[tuple[int, str], Result] = {}
    with tempfile.TemporaryDirectory() as folder, broker.ApacheKafka(Path(folder)) as kafka:
        for rate in map(int, rates.split(",")):
            for name in names:
                log.info("%s at %d posts/s", name, rate)
                sent = min(count, int(rate * seconds))
                results[rate, name] = Trial(kafka.address).run(commands[name], texts, sent, rate, seconds + _GRACE_S)
    print(_table(results))
    if output:
        rows = [{"rate": rate, "worker": name} | asdict(result) for (rate, name), result in results.items()]
        output.write_text(json.dumps(rows, indent=1))


def _table(results: dict[tuple[int, str], Result]) -> str:
    lines = [
        "| arrivals/s | worker | labelled | posts/s | posts per CPU-s | × tuned | p50 ms | p99 ms | peak MB |",
        "|--:|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for (rate, name), result in results.items():
        peer = results.get((rate, "tuned"))
        times = f"{result.posts_per_cpu_s / peer.posts_per_cpu_s:.2f}" if peer and peer.labelled else ""
        lines.append(
            f"| {rate:,} | {name} | {result.labelled:,} of {result.sent:,} | {result.posts_per_s:,.0f} "
            f"| {result.posts_per_cpu_s:,.0f} | {times} | {result.p50_ms:,.0f} | {result.p99_ms:,.0f} "
            f"| {result.peak_mb:,.0f} |"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    typer.run(main)
