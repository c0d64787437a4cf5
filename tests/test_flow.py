import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate.flow import overlapped, take_what_waits


@given(st.lists(st.integers(1, 10)), st.integers(1, 30))
def test_groups_keep_every_item_in_order_and_stop_growing_at_the_limit(weights, limit):
    groups = list(take_what_waits(weights, int, limit))
    assert list(chain(*groups)) == weights
    assert all(group and sum(group[:-1]) < limit for group in groups)


def test_an_item_is_given_without_waiting_for_the_next():
    taken = threading.Event()

    def stream():
        yield 1
        assert taken.wait(30)
        yield 2

    groups = take_what_waits(stream(), int, 100)
    assert next(groups) == [1]
    taken.set()
    assert list(groups) == [[2]]


def test_an_error_comes_after_the_results_before_it():
    def groups():
        yield from ([1, 2], [3])
        raise KeyError

    results = []
    with ThreadPoolExecutor(2) as pool, pytest.raises(KeyError):
        results.extend(overlapped(groups(), lambda group: pool.submit(sum, group)))
    assert results == [([1, 2], 3), ([3], 3)]
