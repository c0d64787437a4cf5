from loadtest import compare
from loadtest.trial import Result


def _rounds(*speeds):
    return [Result(10, 10, speed, speed, 1, 2, 3) for speed in speeds]


def test_the_benchmarks_ratio_is_taken_within_each_round():
    table = compare.table({(9, "tidegate"): _rounds(100, 900, 400), (9, "tuned"): _rounds(50, 30, 20)})
    assert "| 400 | 400 | 20.00 (2.00 to 30.00) |" in table and "| 30 | 30 | 1.00 |" in table
