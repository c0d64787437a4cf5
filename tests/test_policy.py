from tests.helpers import FEED, HATE, KIND
from tidegate import Moderator, emit
from tidegate.policy import Policy
from tidegate.post import Post

RUDE = "Shut up, you stupid moron. "


def test_the_hash_follows_every_rule_and_not_their_order():
    rules = [{}, {"offensive_threshold": 0.9}, {"target_thresholds": {"race": 0.5}}, {"trusted_authors": {"7"}}]
    assert len({Policy(0.7, True, **rule).id for rule in rules}) == len(rules)
    both = {"race": 0.5, "origin": 0.6}
    assert Policy(0.7, True, None, both).id == Policy(0.7, True, None, dict(reversed(both.items()))).id


def test_a_policy_with_no_new_rule_keeps_the_hash_that_stored_events_have():
    assert Policy(0.702, True).id == "a5fc81c9"


def test_a_target_threshold_moves_only_that_groups_alerts(moderator):
    usual = moderator.moderate(FEED)
    lenient = Moderator.load(target_thresholds={"origin": 1}).moderate(FEED)
    strict = Moderator.load(alert_threshold=1, target_thresholds={"origin": 0.2}).moderate(FEED)
    assert {verdict.targets for verdict, other in zip(usual, lenient, strict=True) if verdict != other} == {("origin",)}
    alerted = [verdict for verdict in strict if verdict.alert]
    assert alerted and all("origin" in verdict.targets and verdict.scores["hate"] >= 0.2 for verdict in alerted)
    assert [verdict.label for verdict in strict] == [verdict.label for verdict in usual]


def test_an_offensive_threshold_alerts_on_rudeness(moderator):
    texts = [RUDE, KIND, f"{KIND} " * 20 + RUDE * 6]
    assert [verdict.alert for verdict in moderator.moderate(texts)] == [False, False, False]
    verdicts = Moderator.load(offensive_threshold=0.6).moderate(texts)
    assert [(verdict.alert, verdict.label) for verdict in verdicts] == [
        (True, "offensive"),
        (False, "normal"),
        (True, "offensive"),
    ]


def test_a_trusted_author_is_labelled_and_raises_no_alert():
    moderator = Moderator.load(trusted_authors=["7"])
    (verdict,) = moderator.moderate([HATE])
    events = [
        emit.label(Post("1", {"text": HATE}, None, author), verdict, "m", moderator.policy, None, "now")
        for author in ("7", "77", None)
    ]
    assert [(event["label"], event["alert"]) for event in events] == [("hate", False), ("hate", True), ("hate", True)]
