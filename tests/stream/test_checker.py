import pytest

from tests.helpers import POLICY
from tests.stream.checker import Sent, check
from tidegate import emit
from tidegate.post import Post, Verdict

SENT = {(0, offset): Sent(b"a", b"", "label") for offset in (0, 1)}


def _label(offset, **changes):
    source = {"topic": "t", "partition": 0, "offset": offset}
    return emit.label(Post("a", {}, str(offset)), Verdict("empty"), "m", POLICY, source, emit.now()) | changes


def test_repeats_are_counted():
    assert check(SENT, [_label(0), _label(1), _label(0), _label(1)], [], []) == 2


@pytest.mark.parametrize(
    ("labels", "fault"),
    [
        ([_label(0)], "missing"),
        ([_label(0), _label(1), _label(2)], "unexpected"),
        ([_label(1), _label(0)], "out of order"),
        ([_label(0), _label(1), _label(1, event_id="other")], "a repeat differs"),
        ([_label(0), _label(1, alert=True)], "alerts differ"),
    ],
)
def test_each_broken_promise_is_caught(labels, fault):
    with pytest.raises(AssertionError, match=fault):
        check(SENT, labels, [], [])
