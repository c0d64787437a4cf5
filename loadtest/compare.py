"""Tidegate beside its two peers, on Apache Kafka, in one run."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from loadtest import broker
from loadtest.peers import ENCODER, tuned
from loadtest.trial import Command, Result, Trial
from tidegate.scoring.bundle import MANIFEST

log = logging.getLogger("loadtest")

_PEER_MODEL = Path.home() / ".cache" / "tidegate" / "tuned-peer"
_GRACE_S = 3


def commands(threads: int) -> dict[str, Command]:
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


def run(texts: Sequence[str], workers: dict[str, Command], rates: Sequence[int], count: int, seconds: float) -> str:
    if "tuned" in workers and not (_PEER_MODEL / MANIFEST).exists():
        log.info("Quantising DistilBERT for the tuned peer")
        tuned.build(_PEER_MODEL, texts)
    results: dict[tuple[int, str], Result] = {}
    with broker.temporary() as address:
        for rate in rates:
            for name, command in workers.items():
                log.info("%s at %d posts/s", name, rate)
                sent = min(count, int(rate * seconds))
                results[rate, name] = Trial(address).run(command, texts, sent, rate, seconds + _GRACE_S)
    return _table(results)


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
