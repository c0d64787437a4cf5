import csv
import math
import tomllib

import pytest

from tests.helpers import FEED, POLICY, tidegate
from tidegate import Moderator, times
from tidegate.errors import TidegateError
from tidegate.post import Post, Verdict
from tidegate.replay.calibration import FLOOR, Sample
from tidegate.replay.sampling import Sampler
from tidegate.settings import Settings


def _sample(scores, hateful=lambda score: False):
    sample = Sample(POLICY)
    for score in scores:
        verdict = Verdict("scored", "hate", {"normal": 1 - score, "hate": score}, score >= FLOOR)
        sample.add(Post("1", {}), verdict, hateful(score))
    return sample


def test_a_threshold_from_one_half_keeps_its_budget_on_the_other(chance):
    halves = [[round(chance.random() ** 20, 4) for _ in range(20_000)] for _ in range(2)]
    point = _sample(halves[0]).for_budget(alerts_per_day=500, posts_per_day=50_000)
    assert 195 < point.alerts == sum(score >= point.threshold for score in halves[0]) <= 200
    assert abs(sum(score >= point.threshold for score in halves[1]) - 200) < 3 * math.sqrt(2 * 200)


def test_a_precision_is_met_with_a_margin_or_refused(chance):
    def sample(size):
        return _sample([round(chance.random(), 4) for _ in range(size)], lambda score: chance.random() < score)

    # Where a score is the chance of hate, precision above t is (1 + t) / 2.
    assert 0.59 < sample(5_000).for_precision(0.8, 0.7).threshold < 0.68
    with pytest.raises(TidegateError, match="too small to show a precision"):
        _sample([0.9] * 30, lambda _: True).for_precision(0.97, 0.7)
    with pytest.raises(TidegateError, match="No threshold reaches"):
        _sample([0.9] * 300).for_precision(0.5, 0.7)


def test_reviews_of_alerts_never_argue_for_a_lower_threshold():
    reviews = _sample([0.1] + [0.75, 0.9] * 100, lambda score: score > 0.5)
    assert reviews.for_precision(0.85, in_use=0.7).threshold == 0.75


def test_the_count_at_each_threshold_is_what_the_whole_policy_would_alert_on():
    rules = {"target_thresholds": {"religion": 0.4, "gender": 0.99}, "offensive_threshold": 0.97, "gate": False}
    sampler = Sampler(Settings(**rules, trusted_authors=["0"]))
    sampler.read_posts((Post("1", {"text": text}, None, str(at % 5)), False) for at, text in enumerate(FEED))
    for point in sampler.sample.points()[::15]:
        verdicts = Moderator.load(alert_threshold=point.threshold, **rules).moderate(FEED)
        assert point.alerts == sum(verdict.alert for at, verdict in enumerate(verdicts) if at % 5)


@pytest.fixture
def table(tmp_path, moderator):
    """Two days of posts."""
    with (tmp_path / "posts.csv").open("w", encoding="utf-8-sig", newline="") as file:
        rows = list(zip(FEED, moderator.moderate(FEED), strict=True)) * 5
        csv.writer(file, delimiter=";").writerows(
            [("Text", "Created At", "Label")]
            + [
                (text, times.stamp(1.7e9 + 172_800 * at / len(rows)), v.label or "normal")
                for at, (text, v) in enumerate(rows)
            ]
        )
    return tmp_path / "posts.csv"


def test_a_file_gives_a_setting_a_plot_and_the_rate_that_its_times_show(table, tmp_path, moderator):
    done = tidegate("calibrate", table, "--alerts-per-day", 25, "--report", tmp_path / "plot.html")
    threshold = tomllib.loads(done.stdout)["alert_threshold"]
    assert 40 <= 5 * sum(v.scores["hate"] >= threshold for v in moderator.moderate(FEED) if v.scores) <= 50
    assert "At 400 posts a day" in done.stderr and "█" in done.stderr
    assert "<polyline" in (tmp_path / "plot.html").read_text()
    assert 0.2 < tomllib.loads(tidegate("calibrate", table, "--precision", 0.85).stdout)["alert_threshold"] < 0.9


def test_a_sample_that_is_too_small_gives_no_setting(table):
    done = tidegate("calibrate", table, "--alerts-per-day", 500, "--posts-per-day", 1e6)
    assert (done.returncode, done.stdout, "Give at least 40,000 posts" in done.stderr) == (1, "", True)
