"""`tidegate serve` beside FastAPI around a DistilBERT `pipeline`. Each client waits for its answer."""

import asyncio
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile

import aiohttp
import numpy as np

from loadtest.broker import free_port
from loadtest.posts import distinct
from loadtest.process import Measured, keep_to_first_cores, measured

SERVE = [sys.executable, "-m", "tidegate", "serve", "--threads", "1", "--port"]
_PEER = [sys.executable, "-m", "loadtest.peers.endpoint"]


def run(texts: Sequence[str], seconds: float) -> str:
    rows = ["| server | clients | requests/s | p50 ms | p99 ms | peak MB |", "|---|--:|--:|--:|--:|--:|"]
    keep_to_first_cores(1)
    for name, command in {"tidegate": SERVE, "pipeline": _PEER}.items():
        port, posts = free_port(), distinct(texts, sys.maxsize)
        with measured([*command, str(port)]) as server:
            send(server, port, islice(posts, 20), 1, 1)
            for clients in (1, 64):
                started = time.monotonic()
                waits = send(server, port, _until(started + seconds, posts), clients, 1)
                rate, (p50, p99) = len(waits) / (time.monotonic() - started), 1000 * np.quantile(waits, [0.5, 0.99])
                rows.append(f"| {name} | {clients} | {rate:,.0f} | {p50:,.1f} | {p99:,.1f} | {server.peak_mb:,.0f} |")
    return "\n".join(rows)


def _until(deadline: float, posts: Iterator[str]) -> Iterator[str]:
    return takewhile(lambda _: time.monotonic() < deadline, posts)


def send(server: Measured, port: int, texts: Iterable[str], clients: int, size: int) -> list[float]:
    """In requests of `size` posts, once the server listens. Returns each one's seconds."""
    posts, address, waits = iter(texts), f"http://127.0.0.1:{port}", []

    async def client(session: aiohttp.ClientSession) -> None:
        while group := [{"id": "1", "text": text} for text in islice(posts, size)]:
            started = time.monotonic()
            async with session.post("/v1/moderate", json={"posts": group}, raise_for_status=True) as reply:
                await reply.read()
            waits.append(time.monotonic() - started)

    async def all_clients() -> None:
        async with aiohttp.ClientSession(address) as session:
            working = asyncio.gather(*(client(session) for _ in range(clients)))
            while not (await asyncio.wait([working], timeout=0.25))[0]:
                server.check()
            working.result()

    while not any(each.status == "LISTEN" for each in server.process.net_connections("tcp")):
        server.check()
        time.sleep(0.02)
    asyncio.run(all_clients())
    server.check()
    return waits
