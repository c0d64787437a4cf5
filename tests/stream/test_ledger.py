from hypothesis import given
from hypothesis import strategies as st

from tidegate.stream.ledger import Ledger

CHUNKS = st.lists(st.dictionaries(st.integers(0, 3), st.integers(1, 50), min_size=1), max_size=20)


@given(CHUNKS, st.randoms(use_true_random=False))
def test_an_offset_never_passes_unsettled_work_nor_falls_and_ends_at_the_end(chunks, chance):
    ledger, ends, unsettled = Ledger(), {}, {}
    while chunks or unsettled:
        before = dict(ledger.delivered)
        if chunks and (not unsettled or chance.random() < 0.6):
            starts = {partition: ends.get(partition, 0) for partition in chunks[0]}
            ends |= {partition: starts[partition] + size for partition, size in chunks.pop(0).items()}
            unsettled[ledger.open({partition: ends[partition] for partition in starts})] = starts
        else:
            ledger.settle(ticket := chance.choice(list(unsettled)))
            del unsettled[ticket]
        for starts in unsettled.values():
            assert all(ledger.delivered.get(partition, 0) <= start for partition, start in starts.items())
        assert all(ledger.delivered[partition] >= offset for partition, offset in before.items())
    assert ledger.delivered == ends


@given(st.lists(st.booleans(), max_size=12))
def test_closing_keeps_all_that_has_written_and_lets_nothing_after_it_write(begun):
    ledger = Ledger()
    tickets = [ledger.open({0: number + 1}) for number in range(len(begun))]
    written = [ticket.ends[0] for ticket, early in zip(tickets, begun, strict=True) if early and ledger.begin(ticket)]
    ledger.close()
    allowed = [ticket.ends[0] for ticket in [*tickets, ledger.open({0: 99})] if ledger.begin(ticket)]
    for ticket in tickets:
        ledger.settle(ticket)
    assert allowed == list(range(1, max(written, default=0) + 1))
    assert ledger.idle and ledger.delivered.get(0, 0) == len(allowed)
