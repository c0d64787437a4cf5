import json
import re

import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from tests.helpers import HATE, KIND, tidegate
from tidegate.errors import TidegateError
from tidegate.post import Verdict
from tidegate.scoring.bundle import Bundle
from tidegate.settings import Settings
from tidegate_train import evaluation
from tidegate_train.corpora.example import Example, Votes
from tidegate_train.evaluation import accuracy, rationales
from tidegate_train.evaluation.bench import Scored
from tidegate_train.evaluation.measures import auroc, bootstrap, macro_f1, share


def test_the_quick_statistics_are_scikit_learns():
    chance = np.random.default_rng(0)
    gold, scores = chance.integers(3, size=300), chance.multinomial(10, [0.3, 0.3, 0.4], 300) / 10
    assert auroc(gold == 2, scores[:, 2]) == pytest.approx(roc_auc_score(gold == 2, scores[:, 2]))
    assert accuracy._one_against_one(gold, scores) == pytest.approx(roc_auc_score(gold, scores, multi_class="ovo"))
    assert macro_f1(gold, scores.argmax(1)) == pytest.approx(f1_score(gold, scores.argmax(1), average="macro"))


def test_intervals_have_their_textbook_width_and_none_is_invented():
    hits = np.arange(400) % 2 == 0
    for measure in (share(hits), bootstrap(np.mean, hits)):
        assert (measure.low, measure.high) == pytest.approx((0.451, 0.549), abs=0.01)
    assert share(hits[:0]) is bootstrap(auroc, np.ones(5, bool), np.ones(5)) is None


def test_bpsn_falls_when_a_communitys_harmless_posts_score_high():
    inside, toxic = np.array([[1], [1], [0], [0]], bool), np.array([1, 0, 1, 0], bool)
    areas = [
        accuracy._power_mean(sides, inside, toxic, np.array([0.9, 0.7, 0.6, 0.1]))
        for sides in [(True, True), (False, True), (True, False)]
    ]
    assert areas == pytest.approx([1, 0, 1], abs=1e-5)


def test_calibration_error_is_the_mean_gap_by_bin():
    examples = [Example("", "test", Votes(), gold) for gold in ("hate", "normal", "normal", "normal")]
    verdicts = [Verdict("scored", "normal", {"normal": 1 - p, "offensive": 0, "hate": p}) for p in (0.9, 0.9, 0.1, 0.1)]
    assert accuracy.calibration_error(Scored(examples, verdicts)).value == pytest.approx((0.4 + 0.1) / 2)


def test_a_span_matches_at_half_of_the_union():
    assert rationales._compare([{1, 2}, {5, 6, 7}], [{1}, {5}, {9}]) == pytest.approx((0.5, 1 / 3, 0.5))


def test_the_report_has_every_section_that_the_data_allows_in_json_and_one_page(student, data, tmp_path):
    done = tidegate("eval", "--model", student, "--data", data, "--output", tmp_path, "--record")
    report, page = json.loads(done.stdout), (tmp_path / "report.html").read_text("utf-8")
    assert report == json.loads((tmp_path / "report.json").read_bytes())
    assert report["sections"].keys() == evaluation.SECTIONS.keys() - {"languages"}
    assert Bundle.open(student).manifest.scores["sections"] == report["sections"]
    assert "Get it from" in report["skipped"]["languages"]
    assert report["sections"]["hatexplain"]["macro-F1"]["value"] > 0.95
    assert report["sections"]["rationales"]["token F1, emitted spans"]["value"] > 0.95
    assert page.count("<svg") == 2 and "&lt;b&gt;_h" in page
    assert not re.search(r'<script|(src|href)="(?!data:|#)', page)


@pytest.mark.parametrize(
    ("name", "text", "column", "labels"),
    [
        ("a.csv", f"\ufeffText;Label\n{HATE};Hateful\n\n{KIND};not hate\n", "label", ""),
        ("a.csv", f"tweet,class\n{HATE},1.0\n{KIND},0\n", "class", "1=hate, 0=normal"),
        (
            "a.json",
            json.dumps([{"text": HATE, "bad": True}, {"text": KIND, "bad": False}]),
            "bad",
            "true=hate,false=not_hate",
        ),
    ],
)
def test_a_users_own_file_is_scored(tmp_path, name, text, column, labels):
    (tmp_path / name).write_text(text, "utf-8")
    report = evaluation.of_file(Settings(), tmp_path / name, column, labels)
    measure = report.sections["hate_or_not"]["accuracy"]
    assert (measure.value, measure.posts) == (1, 2)
    assert "Hate or not" in evaluation.save(report, tmp_path).read_text("utf-8")


@pytest.mark.parametrize(
    ("column", "labels", "message"),
    [
        ("label", "", r"labels of .* mean: 0 \(line 2\), 1 \(line 4\)\. The"),
        ("text", "", "2 unknown labels in text, from line 2. Check --label-column"),
        ("label", "0=normal,1=hate,1.0=offensive", "gives 1.0 two meanings"),
        ("label", "0=normal,1=bad", "not 1=bad"),
    ],
)
def test_labels_are_never_guessed_and_no_post_is_quoted(tmp_path, column, labels, message):
    (tmp_path / "a.csv").write_text(f'text,label\n"{KIND}",0\n"{KIND}",0\n"{HATE}",1\n')
    with pytest.raises(TidegateError, match=message) as raised:
        evaluation.of_file(Settings(), tmp_path / "a.csv", column, labels)
    assert HATE[:12] not in str(raised.value)


def test_excels_unicode_text_is_a_table_whose_rounded_ids_do_not_matter(tmp_path):
    (tmp_path / "a.txt").write_text(f"ID\tText\tLabel\n1.23E+17\t{HATE}\t1\n1.23E+17\t{KIND}\t0\n", "utf-16")
    report = evaluation.of_file(Settings(), tmp_path / "a.txt", "label", "0=Not hate,1=hate")
    measure = report.sections["hate_or_not"]["accuracy"]
    assert (measure.value, measure.posts) == (1, 2)
