import threading
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate.errors import ModelError
from tidegate.scoring.batcher import Batcher
from tidegate.scoring.schedule import WINDOWS_PER_TURN, Schedule

WINDOW = st.lists(st.integers(1, 99), min_size=1, max_size=20)
POSTS = st.lists(st.lists(WINDOW, max_size=4), max_size=8)


def sums(ids, lengths):
    return np.column_stack([ids.sum(1), lengths]).astype(np.float32)


@given(st.lists(POSTS, max_size=4), st.integers(1, 64), st.sampled_from([1, 4, 16]), st.integers(1, 3))
def test_each_window_gets_its_own_result_in_a_batch_within_the_budget(jobs, budget, pad_to, threads):
    batches = []

    def model(ids, lengths):
        batches.append((ids.shape, lengths.min()))
        return sums(ids, lengths)

    batcher = Batcher(model, batch_tokens=budget, pad_to=pad_to, threads=threads, max_waiting=5)
    for posts, future in [(posts, batcher.submit(posts)) for posts in jobs]:
        results = [[row.tolist() for row in post] for post in future.result(30)]
        assert results == [[[sum(window), len(window)] for window in post] for post in posts]
    batcher.close()
    assert sum(rows for (rows, _), _ in batches) == len(list(chain(*chain(*jobs))))
    assert all(
        (rows == 1 or rows * width <= budget) and width - shortest < pad_to for (rows, width), shortest in batches
    )


def test_what_waits_while_the_model_is_busy_is_one_batch_and_a_full_queue_blocks():
    busy, free, sizes = threading.Event(), threading.Event(), []

    def model(ids, lengths):
        sizes.append(len(ids))
        busy.set()
        free.wait(30)
        return sums(ids, lengths)

    now = [0]
    batcher = Batcher(model, batch_tokens=100, pad_to=1, threads=1, max_waiting=5, clock=lambda: now[0])
    batcher.submit([[[1]]])
    busy.wait(30)
    waiting = [batcher.submit([[[number]]]) for number in range(5)]
    (blocked := threading.Thread(target=batcher.submit, args=([[[1, 2]]],))).start()
    blocked.join(0.2)
    now[0] = 7
    assert blocked.is_alive() and batcher.busy_s() == 7
    free.set()
    waiting[-1].result(30)
    assert sizes[:2] == [1, 5]


@pytest.mark.parametrize("raises", [True, False], ids=["raises", "gives NaN"])
def test_a_window_that_breaks_the_model_fails_alone(raises):
    def model(ids, lengths):
        if raises and (ids == 13).any():
            raise RuntimeError
        return np.where((ids == 13).any(1, keepdims=True), np.nan, sums(ids, lengths))

    results = Batcher(model, batch_tokens=100, pad_to=1, threads=1).submit([[[1, n]] for n in range(20)]).result(30)
    assert [at for at, (row,) in enumerate(results) if row is None] == [13]


def test_a_model_that_fails_on_everything_blames_no_post():
    batcher = Batcher(lambda *_: 1 / 0, batch_tokens=4, pad_to=1, threads=2)
    with pytest.raises(ModelError, match="any input"):
        batcher.submit([[[1, number]] for number in range(20)]).result(30)


def test_a_short_post_goes_before_most_of_a_long_one_that_came_first():
    schedule = Schedule(batch_tokens=64, pad_to=1)
    schedule.add([(64, "long")] * 500)
    schedule.add([(9, "short")])
    order = [schedule.take()[1][0] for _ in range(501)]
    assert order.index("short") <= WINDOWS_PER_TURN


def test_a_fault_that_passes_blames_no_post():
    calls = iter([sums, None, sums, sums])
    batcher = Batcher(lambda *given: next(calls)(*given), batch_tokens=4, pad_to=1, threads=1)
    assert [batcher.submit([[[token]]]).result(30)[0][0][0] for token in (1, 2)] == [1, 2]
