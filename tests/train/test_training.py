import itertools
import random
from dataclasses import replace

import pytest
import torch

from tidegate import Moderator
from tidegate.errors import TidegateError
from tidegate.scoring.bound_runtime import open_bound
from tidegate.scoring.bundle import Bundle
from tidegate.scoring.runtime import CPU, CUDA
from tidegate.settings import ModelSettings
from tidegate_train import cookbook, fit, reshape
from tidegate_train.alter import reverse
from tidegate_train.batches import sample_batches
from tidegate_train.dataset import prepare
from tidegate_train.network import Network
from tidegate_train.pipeline import Pipeline


@pytest.fixture
def recipe(recipes):
    return cookbook.load(str(recipes / "teacher.toml")).model_copy(update={"epochs": 1})


def _network(recipe):
    torch.manual_seed(0)
    return Network(recipe.encoder, recipe.layers, recipe.window_tokens)


def test_a_distilled_bundle_serves_all_three_heads_and_its_gate(student):
    hate, rude, *kind = Moderator.load(student).moderate(
        ["the vermin of this", "the idiot of this", "of the morning", "this is the"]
    )
    assert (hate.label, hate.targets, hate.spans) == ("hate", ("origin",), ((4, 10),))
    assert (rude.label, rude.spans) == ("offensive", ((4, 9),))
    assert {verdict.label for verdict in kind} == {"normal"} and "gate" in {verdict.stage for verdict in kind}


def test_a_window_that_is_no_multiple_of_a_gpus_padding_is_served_whole(student):
    bundle, texts = Bundle.open(student), ["the idiot of this " * 9, "the vermin of this " * 5]
    padded = open_bound(bundle, replace(CUDA, device="cpu", provider=CPU.provider, batch_tokens=256))
    verdicts = Moderator(bundle, padded, ModelSettings(gate=False)).moderate(texts)
    assert bundle.manifest.window_tokens == 24 and [each.label for each in verdicts] == ["offensive", "hate"]


def test_a_killed_run_resumes_to_the_same_weights(recipe, data, tmp_path, monkeypatch):
    dataset = prepare(recipe, data)
    whole = fit.fit(recipe, _network(recipe), dataset, tmp_path / "whole.pt").state_dict()
    steps, collate = itertools.count(), fit.collate
    monkeypatch.setattr(fit, "_SAVE_EVERY_S", 0)
    monkeypatch.setattr(fit, "collate", lambda *given: 1 / 0 if next(steps) == 10 else collate(*given))
    with pytest.raises(ZeroDivisionError):
        fit.fit(recipe, _network(recipe), dataset, tmp_path / "killed.pt")
    resumed = fit.fit(recipe, _network(recipe), dataset, tmp_path / "killed.pt").state_dict()
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    assert next(steps) == len(fit.plan_epoch(dataset, recipe, 0)) + 1


def test_a_held_out_text_is_not_trained_on_and_an_altered_corpus_is_named(recipe, data, caplog):
    assert len(prepare(recipe, data).train["hatexplain"]) == 699
    assert "dataset.json differs" in caplog.text and "hate-alert/HateXplain" in caplog.text


def test_pruning_barely_moves_the_encoder(recipe, data):
    network, batches = _network(recipe).eval(), sample_batches(prepare(recipe, data), recipe)
    before = network.encode(*batches[0])[-1]
    reshape.prune(network, 48, batches)
    assert network.blocks[0].up.out_features == 48
    assert (network.encode(*batches[0])[-1] - before)[batches[0][1]].abs().max() < 0.01


def test_a_missing_corpus_says_where_to_get_it(tmp_path):
    with pytest.raises(TidegateError, match=r"dataset\.json is missing\. Get it from https://"):
        Pipeline(tmp_path, tmp_path / "work").build(cookbook.load("default"), tmp_path / "bundle")


def test_a_folder_of_other_files_is_not_overwritten(recipe, data, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(TidegateError, match=r"notes\.txt"):
        Pipeline(data, tmp_path / "work").build(recipe, tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('encoder = "a"\n[corpora]\nhatecheck = {}', "cannot train on hatecheck"),
        ('encoder = "a"\nepoch = 1\n[corpora]\nedos = {}', "epoch"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(TidegateError, match=message):
        cookbook.load(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize(
    ("claim", "opposite"),
    [
        ("poles are dull.", "poles are not dull"),
        ("sikhs do not belong here", "sikhs belong here"),
        ("i despise atheists", "i do not despise atheists"),
        ("poles are dull and they smell", None),
        ("tuesdays are dull", None),
    ],
)
def test_a_claim_is_reversed_only_where_all_of_it_turns(claim, opposite):
    assert reverse(claim, random.Random(0)) == opposite


def test_words_learn_only_when_the_recipe_says_so(recipe, data, tmp_path):
    dataset, before = prepare(recipe, data), _network(recipe).words.weight
    for rate in (None, 1e-3):
        chosen = recipe.model_copy(update={"word_learning_rate": rate})
        after = fit.fit(chosen, _network(recipe), dataset, tmp_path / f"{rate}.pt").words.weight
        assert torch.equal(before, after) == (rate is None)
