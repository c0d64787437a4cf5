"""The real command line with one part made to fail: `python faulty.py FAULT run ...`."""

import asyncio
import sys
import time
from itertools import count

from tokenizers import Tokenizer

from tidegate.cli import main
from tidegate.scoring import copies
from tidegate.scoring.bundle import DEFAULT, TOKENIZER
from tidegate.scoring.runtime import Runtime

POISON = "hemlock"


def _before_the_model(act):
    """The tests' texts repeat, so copies must reach the model too."""
    copies._MAX_CHARS = 0
    model = Runtime.__call__

    def call(self, ids, lengths):
        act(ids)
        return model(self, ids, lengths)

    Runtime.__call__ = call


def _on_poison(act):
    first, *rest = Tokenizer.from_file(str(DEFAULT / TOKENIZER)).encode(POISON, add_special_tokens=False).ids
    _before_the_model(lambda ids: act() if any({first, *rest} <= set(row) for row in ids.tolist()) else None)


def _raise():
    raise RuntimeError("the runtime is made to fail")


def poisoned():
    _on_poison(_raise)


def hangs():
    _on_poison(lambda: time.sleep(3600))


def breaks():
    calls = count()
    _before_the_model(lambda _: _raise() if next(calls) > 5 else None)


def slow():
    _before_the_model(lambda _: time.sleep(0.01))


def commits_late():
    from tidegate.stream import worker

    worker._COMMIT_EVERY_S = 3600


def resumes_late():
    """Faust hands over nothing for a while after each assignment."""
    from tidegate.stream.transport import _Consumer

    _Consumer.perform_seek = lambda _: asyncio.sleep(0.5)
    commits_late()


def commits_early():
    """What the checker must catch: offsets move when records are fetched, and delivery lags."""
    from tidegate.stream.ledger import Ledger, Ticket
    from tidegate.stream.outbox import Outbox

    send = Outbox._send_topic

    async def send_late(*arguments):
        await asyncio.sleep(3)
        await send(*arguments)

    Outbox._send_topic = send_late
    Ledger.open = lambda self, ends: self.delivered.update(ends) or Ticket(ends)


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    main()
