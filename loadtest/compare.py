"""Tidegate beside its two peers, on Apache Kafka, in one run."""

import logging
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from statistics import median, median_low

from loadtest import broker
from loadtest.peers import ENCODER, tuned
from loadtest.process import keep_to_first_cores
from loadtest.trial import Command, Result, Trial
from tidegate.reports.plots import Axis, lines
from tidegate.scoring.bundle import MANIFEST

log = logging.getLogger("loadtest")

_PEER_MODEL = Path.home() / ".cache" / "tidegate" / "tuned-peer"
_GRACE_S = 3

Results = dict[tuple[int, str], list[Result]]
"""By rate and worker, with one for each round."""


def commands(threads: int) -> dict[str, Command]:
    python = [sys.executable, "-m"]

    def tidegate(*flags: str, module: str = "tidegate") -> Command:
        run = [*python, module, "run", "--threads", str(threads), *flags]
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
        "two": tidegate("--processes", "2"),
        "free-model": tidegate(module="loadtest.peers.free"),
        "tuned": peer("tuned", _PEER_MODEL),
        "textbook": peer("textbook", ENCODER),
    }


def run(
    texts: Sequence[str], workers: dict[str, Command], rates: Sequence[int], count: int, seconds: float, cores: int
) -> Results:
    """A rate that is given again is one more round. The workers take turns, so a machine that drifts favours none."""
    if "tuned" in workers and not (_PEER_MODEL / MANIFEST).exists():
        log.info("Quantising DistilBERT for the tuned peer")
        tuned.build(_PEER_MODEL, texts)
    results: Results = defaultdict(list)
    keep_to_first_cores(cores)
    with broker.temporary() as address:
        # Or the first trial would meet a broker whose code is not yet compiled.
        Trial(address).run(commands(1)["tidegate"], texts, 2_000, 500, 8, cores)
        for rate in rates:
            for name, command in workers.items():
                log.info("%s at %d posts/s", name, rate)
                sent = min(count, int(rate * seconds))
                used = cores * (1 + (name == "two"))
                results[rate, name].append(Trial(address).run(command, texts, sent, rate, seconds + _GRACE_S, used))
    return results


def table(results: Results) -> str:
    rows = [
        "| arrivals/s | worker | labelled | posts/s | posts per CPU-s | × tuned | p50 ms | p99 ms | peak MB |",
        "|--:|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for (rate, name), rounds in results.items():
        result, times = _middle(rounds), _ratio(rounds, results.get((rate, "tuned"), []))
        rows.append(
            f"| {rate:,} | {name} | {result.labelled:,} of {result.sent:,} | {result.posts_per_s:,.0f} "
            f"| {result.posts_per_cpu_s:,.0f} | {times} | {result.p50_ms:,.0f} | {result.p99_ms:,.0f} "
            f"| {result.peak_mb:,.0f} |"
        )
    return "\n".join(rows)


def _middle(rounds: list[Result]) -> Result:
    return Result(*map(median_low, zip(*map(astuple, rounds), strict=True)))


def _ratio(ours: list[Result], peer: list[Result]) -> str:
    """The median over the rounds, and the range."""
    if not (peer and all(each.labelled for each in peer)):
        return ""
    ratios = [one.posts_per_cpu_s / other.posts_per_cpu_s for one, other in zip(ours, peer, strict=True)]
    return f"{median(ratios):.2f}" + f" ({min(ratios):.2f} to {max(ratios):.2f})" * (len(set(ratios)) > 1)


def plot(results: Results) -> str:
    """Latency against load, as an SVG file."""
    series = {
        name: [(rate, _middle(rounds).p99_ms) for (rate, other), rounds in results.items() if other == name]
        for _, name in results
    }
    picture = str(lines(series, Axis("arrivals a second", log=True), Axis("p99 latency, ms", log=True)))
    style = "<style>text { font: 12px sans-serif; fill: #77808b } line { stroke: #77808b44 }</style>"
    return picture.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"').replace("</svg>", f"{style}</svg>\n")
