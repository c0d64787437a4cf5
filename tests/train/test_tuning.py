import csv
import itertools
import json
import logging
import sys

import numpy as np
import pytest
from scipy import stats

from tests.helpers import tidegate
from tidegate import Moderator
from tidegate.errors import TidegateError
from tidegate_train import comparison, cookbook, corpora, own, search, trials
from tidegate_train.pipeline import Pipeline


@pytest.fixture
def sheet(data, tmp_path):
    with (file := tmp_path / "mine.csv").open("w", newline="") as table:
        rows = [(each.text, each.gold) for each in corpora.load("hatexplain", data)]
        csv.writer(table).writerows([("text", "label"), *rows])
    return file


@pytest.mark.parametrize("name", cookbook.SHIPPED)
def test_each_shipped_recipe_loads_and_takes_its_own_search_space(name):
    recipe = cookbook.load(name)
    for key, values in recipe.space().items():
        assert recipe.changed({key: values[0] if isinstance(values, list) else values.high}).name == name


def test_changes_follow_a_name_and_a_file_extends_a_recipe(tmp_path):
    (file := tmp_path / "a+b 2.toml").write_text('extends = "coral-reef"\nterms = 50')
    recipe = cookbook.load(f"{file}+parameters.C=1e+2+selection=+classifier=bayes")
    assert (recipe.name, recipe.terms, recipe.selection, recipe.classifier) == ("a-b-2", 50, None, "bayes")
    assert recipe.parameters == {"C": 100} and "lemmas" in recipe.cleaning


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("tfidf-forest", "No recipe tfidf-forest"),
        ("adapt+epoch=2", "epoch: Extra"),
        ("adapt+epochs.more=2", "cannot take epochs.more"),
        ("glove-knn+selection=random", "selection would do nothing"),
        ("tfidf-bayes+epochs=3", "epochs would do nothing"),
        ("tfidf-bayes+corpora.edos.rows=3", "only a transformer"),
        ("tfidf-lightgbm+parameters.n_estimaters=3", "no parameter n_estimaters"),
        ("tfidf-xgboost+parameters.booster=gblinear", "no parameter booster"),
        ("tfidf-bayes+search.terms=[]", "at least 1"),
        ("tfidf-knn+parameters.depth=3", "knn cannot be trained: .*depth"),
        ("roberta+encoder=/nowhere/at/all", "cannot be loaded"),
    ],
)
def test_a_fault_in_a_recipe_is_named(given, message, data, tmp_path):
    pipeline = Pipeline(data, tmp_path / "work", public=["hatexplain"])
    with pytest.raises(TidegateError, match=message):
        pipeline.build(pipeline.load(given), tmp_path / "bundle")


def test_epochs_that_are_typed_are_kept_and_a_list_needs_no_quotes():
    assert [cookbook.load(given).on_own(300).epochs for given in ("adapt", "adapt+epochs=1")] == [8, 1]
    assert cookbook.load("roberta+cleaning=[case, links]").cleaning == ("case", "links")


def test_posts_that_differ_only_in_unknown_words_are_not_copies_and_a_long_number_stays_out_of_the_bundle(tmp_path):
    words = ["".join(letters) for letters in itertools.permutations("zqxjk")][:60]
    posts = [
        (f"{start} {word}{label}", label)
        for word in words
        for start, label in [("vermin", "hate"), ("call 07700900123", "normal")]
    ]
    pipeline = Pipeline(tmp_path, tmp_path, own.corpus(posts, 0))
    dataset = pipeline.dataset(pipeline.load("tfidf-logistic"))
    assert len(dataset.train["own"]) == 84 and "07700900123" not in dataset.tokenizer.to_str()


def _alike(*labels):
    """Posts that have nothing to tell their labels by."""
    words = map("".join, itertools.permutations("zqxjk"))
    return own.corpus([(f"one more {next(words)}", label) for label in labels * 10], 0)


def test_only_adapt_takes_a_file_with_no_normal_post(tmp_path):
    pipeline = Pipeline(tmp_path, tmp_path, _alike("hate", "offensive"))
    with pytest.raises(TidegateError, match="No post is normal"):
        pipeline.load("tfidf-logistic")
    assert pipeline.load("adapt").name == "adapt"


@pytest.mark.parametrize("name", ["tfidf-lightgbm", "tfidf-knn", "tfidf-logistic"])
def test_a_model_that_has_learnt_nothing_says_so_and_raises_no_alert(name, tmp_path, caplog):
    pipeline = Pipeline(tmp_path, tmp_path / "work", _alike("hate", "normal"))
    bundle = pipeline.build(pipeline.load(name), tmp_path / "bundle")
    assert not Moderator.load(bundle.folder).moderate(["one more day"])[0].alert
    assert "every validation post one label" in caplog.text


def test_a_bundle_replaces_a_bundle_but_no_file_that_only_has_such_a_name(tmp_path, caplog):
    pipeline = Pipeline(tmp_path, tmp_path / "work", _alike("offensive", "normal"))
    for _ in range(2):
        folder = pipeline.build(pipeline.load("tfidf-bayes"), tmp_path / "bundle").folder
    assert "alert only with --offensive-threshold" in caplog.text
    (folder / "manifest.json").write_text('{"name": "my notes"}')
    with pytest.raises(TidegateError, match="no part of a bundle"):
        pipeline.build(pipeline.load("tfidf-bayes"), folder)


def test_a_search_goes_on_past_a_setting_that_fails(data, tmp_path):
    pipeline = Pipeline(data, tmp_path, public=["hatexplain"])
    recipe = pipeline.load("tfidf-logistic").changed({"search": {"parameters.C": [-1]}})
    assert search.tune(pipeline, recipe, 2) == recipe


@pytest.mark.parametrize(
    ("corpus", "message"),
    [("hatexplain", "has learnt hatexplain"), ("hatecheck", "is no file. The corpora to train on")],
)
def test_compare_refuses_posts_that_would_flatter_a_recipe(corpus, message, tmp_path):
    done = tidegate("compare", "tfidf-logistic", "adapt", "--corpus", corpus, "--output", tmp_path)
    assert done.returncode == 1 and message in done.stderr


def test_a_missing_library_names_its_extra(data, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    pipeline = Pipeline(data, tmp_path / "work", public=["hatexplain"])
    with pytest.raises(TidegateError, match=r"lightgbm.*tidegate\[classical\]"):
        pipeline.build(pipeline.load("tfidf-lightgbm"), tmp_path / "bundle")


def test_a_search_sees_only_validation_posts_and_resumes_the_trial_that_was_cut_short(
    data, tmp_path, monkeypatch, caplog
):
    pipeline, run, seen = Pipeline(data, tmp_path, public=["hatexplain"]), trials.run, []
    recipe = pipeline.load("tfidf-logistic+parameters.C=1e-6")

    def watched(pipeline, recipe, split):
        seen.append((recipe.parameters, split))
        if len(seen) == 3:
            raise KeyboardInterrupt
        return run(pipeline, recipe, split)

    monkeypatch.setattr(trials, "run", watched)
    with pytest.raises(KeyboardInterrupt):
        search.tune(pipeline, recipe, 4)
    with caplog.at_level(logging.INFO, "tidegate_train"):
        best = search.tune(pipeline, recipe, 4)
    assert len(seen) == 5 and seen[2] == seen[3] != seen[4] and {split for _, split in seen} == {"validation"}
    assert seen[0][0] == {"C": 1e-6} and best.parameters["C"] >= 0.1
    assert cookbook.load("tfidf-logistic" + caplog.messages[-1].split("with ")[1]).parameters == best.parameters


def test_a_sheet_becomes_a_tuned_classical_bundle_without_torch(sheet, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    flags = ["--corpus", sheet, "--search", 2, "--work", tmp_path / "work", "--output", tmp_path / "mine"]
    done = tidegate("train", "tfidf-logistic", *flags, env={"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 0 and "Trial 2 of 2" in done.stderr and "default@" in done.stderr, done.stderr
    verdicts = Moderator.load(tmp_path / "mine").moderate(["the vermin of this", "the lovely of this"])
    assert [(each.label, each.alert) for each in verdicts] == [("hate", True), ("normal", False)]


def test_compare_finds_the_better_recipe_and_a_second_run_trains_nothing(sheet, tmp_path):
    recipes = [
        "tfidf-bayes+selection=random+selected=20",
        "tfidf-logistic",
        "tfidf-bayes+selection=random+selected=20+name=same",
    ]
    flags = ["--corpus", sheet, "--splits", 4, "--work", tmp_path / "work", "--output", tmp_path / "out"]
    done = tidegate("compare", *recipes, *flags)
    assert done.returncode == 0 and done.stdout.strip() == str(tmp_path / "out" / "comparison.html"), done.stderr
    worse, better, same = json.loads(first := (tmp_path / "out" / "comparison.json").read_text())["entries"]
    assert better["macro_f1"]["low"] > worse["macro_f1"]["high"] and better["holm_p"] < 0.05 and same["holm_p"] == 1
    assert len({trial["macro_f1"]["value"] for trial in worse["trials"]}) == 4
    page = (tmp_path / "out" / "comparison.html").read_text()
    assert page.count("<td>Yes") == page.count("<td>Not shown") == 1 and better["accuracy"]["high"] <= 1
    assert page.count("<circle") == 3 and "Wilcoxon" in page and "vermin" not in page
    again = tidegate("compare", *recipes, *flags)
    assert "Training" not in again.stderr and (tmp_path / "out" / "comparison.json").read_text() == first
    assert tidegate("compare", *recipes, *flags, "--splits", 1).returncode == 0
    page = " ".join((tmp_path / "out" / "comparison.html").read_text().split())
    assert "over its posts. Speed is" in page and "needs three splits" in page


def test_the_test_is_students_for_normal_gains_and_else_wilcoxons():
    even, lopsided = np.array([0.01, 0.02, 0.03, 0.025, 0.015]), np.array([0.001, 0.002, 0.003, 0.004, 0.3])
    wanted = stats.ttest_rel(even + 1, np.ones(5), alternative="greater").pvalue
    assert (comparison.paired_test(even).name, comparison.paired_test(even).p) == ("t", pytest.approx(wanted))
    assert (comparison.paired_test(lopsided).name, comparison.paired_test(lopsided).p) == ("Wilcoxon", 1 / 32)
    assert comparison.paired_test(-even).p > 0.99
    assert comparison.holm(np.array([0.04, 0.01, 0.03])).tolist() == pytest.approx([0.06, 0.03, 0.06])
