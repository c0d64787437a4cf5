"""Which offsets may be committed."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class Ticket:
    ends: Mapping[int, int]
    """By partition, the offset after the last record of this work."""
    settled: bool = False


class Ledger:
    """First in, first out: an offset moves only when all work up to it is settled, in whatever order."""

    def __init__(self) -> None:
        self.delivered: dict[int, int] = {}
        self._open: deque[Ticket] = deque()

    def open(self, ends: Mapping[int, int]) -> Ticket:
        """Must be called in the order that the records were fetched."""
        self._open.append(ticket := Ticket(ends))
        return ticket

    def settle(self, ticket: Ticket) -> None:
        """Every output of the ticket's records must have been acknowledged."""
        ticket.settled = True
        while self._open and self._open[0].settled:
            self.delivered.update(self._open.popleft().ends)
