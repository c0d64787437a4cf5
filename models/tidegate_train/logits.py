"""A bundle's raw logits for windows of tokens, by the graph and the batcher that serve it."""

from collections.abc import Sequence
from itertools import chain

from rich.console import Console
from rich.progress import track

from tidegate.errors import ModelError
from tidegate.scoring.batcher import Batcher, Logits, Window
from tidegate.scoring.devices import default_threads
from tidegate.scoring.runtime import Backend

_CHUNK = 4096


def window_logits(runtime: Backend, windows: Sequence[Window]) -> list[Logits]:
    batcher = Batcher(
        runtime, batch_tokens=runtime.profile.batch_tokens, pad_to=runtime.profile.pad_to, threads=default_threads()
    )
    console = Console(stderr=True)
    starts = range(0, len(windows), _CHUNK)
    shown = track(starts, "Scoring", console=console, transient=True, disable=not console.is_terminal)
    try:
        rows = list(chain.from_iterable(batcher.submit([windows[at : at + _CHUNK]]).result()[0] for at in shown))
    finally:
        batcher.close()
    sound = [row for row in rows if row is not None]
    if len(sound) < len(rows):
        raise ModelError(f"The model fails on {len(rows) - len(sound)} posts.")
    return sound
