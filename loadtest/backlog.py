"""Backpressure: memory must not follow the size of a backlog."""

from collections.abc import Sequence

from loadtest import broker
from loadtest.compare import commands
from loadtest.trial import Trial


def run(texts: Sequence[str], sizes: Sequence[int]) -> str:
    lines = ["| backlog | peak MB | × the first | rebalances after joining |", "|--:|--:|--:|--:|"]
    with broker.temporary() as address:
        results = [Trial(address).drain(commands(threads=1)["tidegate"], texts, size) for size in sizes]
    for size, (peak_mb, log) in zip(sizes, results, strict=True):
        lines.append(f"| {size:,} | {peak_mb:.0f} | {peak_mb / results[0][0]:.2f} | {log.count('Joined group') - 1} |")
    return "\n".join(lines)
