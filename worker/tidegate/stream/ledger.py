"""Which offsets may be committed, and which work may still be given up without a repeat."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class Ticket:
    ends: Mapping[int, int]
    """By partition, the offset after the last record of this work."""
    begun: bool = False
    settled: bool = False
    dropped: bool = False


class Ledger:
    """First in, first out: an offset moves only when all work up to it is settled, in whatever order."""

    def __init__(self) -> None:
        self.delivered: dict[int, int] = {}
        self.closed = False
        self._open: deque[Ticket] = deque()

    @property
    def idle(self) -> bool:
        return not self._open

    def open(self, ends: Mapping[int, int]) -> Ticket:
        """Must be called in the order that the records were fetched."""
        ticket = Ticket(ends, dropped=self.closed)
        if not self.closed:
            self._open.append(ticket)
        return ticket

    def begin(self, ticket: Ticket) -> bool:
        """Must be asked before any output of the ticket is written. False means: write nothing."""
        ticket.begun = not ticket.dropped
        return ticket.begun

    def settle(self, ticket: Ticket) -> None:
        """Every output of the ticket's records must have been acknowledged."""
        ticket.settled = True
        while self._open and self._open[0].settled:
            self.delivered.update(self._open.popleft().ends)

    def close(self) -> None:
        """Drops the work after the last that has begun to write. Whoever reads next does it, for the first time."""
        self.closed = True
        while self._open and not self._open[-1].begun:
            self._open.pop().dropped = True
