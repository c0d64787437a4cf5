"""A bundle's raw logits for windows of tokens, by the graph and the batcher that serve it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from rich.console import Console
from rich.progress import track

from tidegate.errors import ModelError
from tidegate.scoring.batcher import Batcher, Logits, Window
from tidegate.scoring.bundle import Bundle, Precision
from tidegate.scoring.devices import default_threads
from tidegate.scoring.runtime import CPU, Runtime

_CHUNK = 4096


def window_logits(bundle: Bundle, windows: Sequence[Window], precision: Precision = "int8") -> list[Logits]:
    runtime = Runtime(bundle, replace(CPU, precision=precision))
    batcher = Batcher(runtime, batch_tokens=CPU.batch_tokens, pad_to=CPU.pad_to, threads=default_threads())
    console = Console(stderr=True)
    starts = range(0, len(windows), _CHUNK)
    shown = track(starts, bundle.manifest.name, console=console, transient=True, disable=not console.is_terminal)
    try:
        rows = list(chain.from_iterable(batcher.submit([windows[at : at + _CHUNK]]).result()[0] for at in shown))
    finally:
        batcher.close()
    sound = [row for row in rows if row is not None]
    if len(sound) < len(rows):
        raise ModelError(f"{bundle.folder} fails on {len(rows) - len(sound)} posts.")
    return sound
