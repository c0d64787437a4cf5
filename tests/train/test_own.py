import csv

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, BertForSequenceClassification

from tests.helpers import FEED, HATE, KIND, tidegate
from tidegate import Moderator
from tidegate.errors import TidegateError
from tidegate.scoring.bundle import Bundle
from tidegate_train import hub, own, reshape

ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def test_duplicates_are_merged_before_the_split_and_only_training_rows_are_repeated():
    rows = [(f"post number {at}", "normal") for at in range(200)] + [(f"rare {at}", "hate") for at in range(20)]
    examples = own.corpus(rows + [(f"{text.upper()}!!", label) for text, label in rows], seed=0)
    texts = {
        split: [each.text for each in examples if each.split == split] for split in ("train", "validation", "test")
    }
    assert sum(len(set(part)) for part in texts.values()) == len({each.text for each in examples}) == 220
    assert (len(texts["test"]), len(texts["validation"])) == (33, 33)
    assert sum(text.startswith("rare") for text in texts["train"]) == 140 // 3
    with pytest.raises(TidegateError, match="hate: 3"):
        own.corpus(rows[:203], seed=0)


def test_a_bundles_network_scores_as_the_bundle_does():
    moderator = Moderator.load(gate=False)
    ids = torch.tensor(moderator.reader.read([HATE])[0].windows)
    scores = reshape.network_of(Bundle.open()).eval()(ids, ids >= 0).classes.softmax(-1)[0].tolist()
    assert scores == pytest.approx(list(moderator.moderate([HATE])[0].scores.values()), abs=0.02)


def _train(recipe, rows, folder):
    with (folder / "mine.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("Comment", "Verdict"), *rows])
    flags = ["--corpus", folder / "mine.csv", "--label-column", "verdict", "--labels", "ok=normal,bad=hate"]
    done = tidegate("train", recipe, *flags, "--work", folder / "work", "--output", folder / "mine", env=ONE_THREAD)
    assert done.returncode == 0 and "default@" in done.stderr and "alerts: precision" in done.stderr, done.stderr
    return Moderator.load(folder / "mine")


def test_adapt_learns_a_communitys_code_word_and_forgets_little(tmp_path, moderator, chance):
    def say(who):
        start = chance.choice(["saw some", "more", "look at these", "here come the", "so many", "again with the"])
        return (
            f"{start} {who} {chance.choice(['in town', 'today', 'next door', 'on the bus', 'at work', 'round here'])}"
        )

    rows = [(say("teapots"), "bad") for _ in range(80)]
    rows += [(say(chance.choice(["kettles", "pigeons", "cyclists", "puddles"])), "ok") for _ in range(160)]
    adapted = _train("adapt", rows, tmp_path)
    texts = ["Those teapots have moved in by the park", "Those kettles have moved in by the park", KIND, HATE]
    assert [each.label for each in moderator.moderate(texts)] == ["normal", "normal", "normal", "hate"]
    code, plain, kind, hate = adapted.moderate(texts)
    assert [each.label for each in (code, plain, kind, hate)] == ["hate", "normal", "normal", "hate"]
    assert (kind.stage, hate.targets) == ("gate", ("origin",))
    assert code.alert and adapted.bundle.manifest.thresholds.alert >= moderator.bundle.manifest.thresholds.alert
    pairs = zip(adapted.moderate(FEED), moderator.moderate(FEED), strict=True)
    assert np.mean([new.label == old.label for new, old in pairs]) > 0.93


def test_a_recipe_on_two_classes_claims_no_target_or_rationale_that_it_never_learnt(recipes, tmp_path, chance):
    words = AutoTokenizer.from_pretrained(recipes / "encoder").convert_ids_to_tokens(range(8, 40))
    rows = [
        (" ".join([*chance.choices(words, k=5), word]), label)
        for word, label in [("vermin", "bad"), ("lovely", "ok")] * 90
    ]
    hate, kind = _train(recipes / "teacher.toml", rows, tmp_path).moderate(
        [f"{' '.join(words[:5])} {word}" for word in ("vermin", "lovely")]
    )
    assert (hate.label, hate.targets, hate.spans, kind.label) == ("hate", ("other",), (), "normal")
    assert b"exit.bar" not in (tmp_path / "mine" / "int8.onnx").read_bytes()


@pytest.mark.parametrize("problem", ["single_label_classification", "multi_label_classification"])
def test_an_exported_classifier_gives_the_originals_scores(data, tmp_path, problem):
    torch.manual_seed(0)
    names = dict(enumerate(["fine", "rude", "bigoted"]))
    model = BertForSequenceClassification.from_pretrained(data / "encoder", id2label=names, problem_type=problem).eval()
    torch.nn.init.normal_(model.classifier.weight, std=10)
    tokenizer = AutoTokenizer.from_pretrained(data / "encoder")
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "theirs")
    (folder := tmp_path / "bundle").mkdir()
    for useless in ("nasty=hate", "fine=normal,rude=normal,bigoted=normal"):
        with pytest.raises(TidegateError, match="fine, rude, bigoted"):
            hub.export(str(tmp_path / "theirs"), useless, folder)
    hub.export(str(tmp_path / "theirs"), "Fine=not_hate,rude=offensive,bigoted=hate", folder)

    texts = [KIND, "H4te #Words, with @someone", "so"]
    logits = model(**tokenizer(texts, padding=True, return_tensors="pt")).logits
    wanted = (logits.softmax(-1) if problem.startswith("single") else logits.sigmoid())[:, 2].tolist()
    assert [each.scores["hate"] for each in Moderator.load(folder).moderate(texts)] == pytest.approx(wanted, abs=2e-4)
