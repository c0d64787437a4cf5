"""Each method on tiny data: it trains, exports, loads and scores, and the bundle gives the trained model's scores."""

import json
import random

import numpy as np
import pytest
import torch
import transformers
from sklearn.feature_extraction.text import TfidfVectorizer
from tokenizers import ByteLevelBPETokenizer

from tests.helpers import FEED
from tidegate import Moderator
from tidegate.errors import DeviceError, TidegateError
from tidegate.scoring.bundle import Bundle
from tidegate.scoring.gate import softmax
from tidegate_train import classical, cookbook, corpora, own, sentence
from tidegate_train.batches import collate
from tidegate_train.classical import classifiers
from tidegate_train.classical.reef import Reef
from tidegate_train.dataset import pooled
from tidegate_train.network import Network
from tidegate_train.pipeline import Pipeline
from tidegate_train.stages import Stages

SMALL = "+window_tokens=24+epochs=12+learning_rate=3e-3+batch_size=32"
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    torch.set_num_threads(1)


@pytest.fixture
def pipeline(data, tmp_path):
    return Pipeline(data, tmp_path / "work", public=["hatexplain"])


@pytest.fixture(scope="module")
def encoders(data):
    """Beside the BERT that is there: two more that are taken apart, and one that is kept whole."""
    words = transformers.AutoTokenizer.from_pretrained(data / "encoder")
    pieces = ByteLevelBPETokenizer()
    texts = [example.text for example in corpora.load("hatexplain", data)]
    pieces.train_from_iterator(texts, 700, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    merges = [tuple(pair) for pair in json.loads(pieces.to_str())["model"]["merges"]]
    bytewise = transformers.RobertaTokenizer(vocab=pieces.get_vocab(), merges=merges)
    for name, tokenizer, shape in [
        ("roberta", bytewise, SHAPE),
        ("distilbert", words, {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64}),
        ("mpnet", words, SHAPE),
    ]:
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(name, vocab_size=len(tokenizer), **shape)
        for part in (transformers.AutoModel.from_config(config), tokenizer):
            part.save_pretrained(data / name)
    return data


def _served(pipeline, recipe, folder, least_right=0.85):
    """The validation rows, and the bundle's scores for them."""
    pipeline.build(recipe, folder)
    rows = pooled((dataset := pipeline.dataset(recipe)).validation)
    verdicts = Moderator.load(folder, device="cpu").moderate(row.example.text for row in rows)
    right = [
        each.label == row.example.gold.replace("not_hate", "normal") for each, row in zip(verdicts, rows, strict=True)
    ]
    assert np.mean(right) >= least_right
    alone = Moderator.load(folder, device="cpu")
    assert [alone.moderate([row.example.text])[0] for row in rows] == verdicts
    return dataset, rows, np.array([list(each.scores.values()) for each in verdicts])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", [*cookbook.CLASSICAL, "coral-reef+selected=40+generations=20"])
def test_a_classical_bundle_gives_the_trained_models_scores(name, classes, data, tmp_path):
    posts = [
        (each.text, each.gold) for each in corpora.load("hatexplain", data) if classes == 3 or each.gold != "offensive"
    ]
    pipeline = Pipeline(data, tmp_path / "work", own.corpus(posts, 0))
    recipe = pipeline.load(name + "+parameters.n_estimators=20" * name.endswith(("gbm", "boost")))
    # Vectors of words that are drawn at random say little.
    dataset, rows, scores = _served(pipeline, recipe, tmp_path / "bundle", 0.8 if recipe.features == "tfidf" else 0.5)
    wanted = softmax(classical.train(recipe, dataset).logits(dataset.windows(rows, recipe.window_tokens)))
    assert np.quantile(np.abs(scores - wanted).max(1), 0.9 if "knn" in name else 1) < 1e-3


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("classifier", ["logistic", "bayes", "knn", "lightgbm", "xgboost"])
def test_a_classifier_rules_out_no_class_so_that_one_sure_mistake_cannot_spoil_calibration(
    classifier, classes, pipeline
):
    labels = np.arange(300) % classes
    features = np.eye(3)[labels] + np.random.default_rng(0).uniform(0, 0.1, (300, 3))
    fitted = classifiers.fit(pipeline.load(f"word2vec-{classifier}"), features, labels)
    assert np.isfinite(fitted.log_probabilities(1000 * features)).all()


def test_the_graphs_tfidf_is_scikit_learns_and_its_bundle_stays_on_the_cpu(pipeline, tmp_path):
    recipe = pipeline.load("tfidf-bayes")
    rows = pooled((dataset := pipeline.dataset(recipe)).train)
    ours = classical.train(recipe, dataset).features(dataset.windows(rows, 256))
    theirs = TfidfVectorizer(ngram_range=(1, 2), min_df=2).fit_transform(
        f"w{' w'.join(map(str, row.ids))}" for row in rows
    )
    assert abs(ours @ ours.T - theirs @ theirs.T).max() < 1e-5
    with pytest.raises(DeviceError, match="only on the CPU"):
        Moderator.load(pipeline.build(recipe, tmp_path / "bundle").folder, device="cuda")


def test_the_reef_finds_the_features_that_matter_and_keeps_to_its_size():
    mask = Reef(200, 20, lambda mask: mask[::10].sum(), np.random.default_rng(0)).grow(100)
    assert mask.sum() == 20 and mask[::10].sum() >= 16


@pytest.mark.parametrize(
    "given",
    [
        "tuned-distilbert+encoder={}/distilbert+reinitialised_layers=1",
        'squad-distilbert+encoder={}/distilbert+cleaning=["links"]+undersample=true',
        "roberta+encoder={}/roberta",
        "multi-task+encoder={}/encoder",
        "multi-task+encoder={}/mpnet+reinitialised_layers=1",
        *(f"bert-heads+encoder={{}}/encoder+head={head}" for head in ("mlp", "bilstm", "cnn")),
    ],
)
def test_a_transformers_bundle_gives_the_trained_networks_scores(given, pipeline, encoders, tmp_path):
    recipe = pipeline.load(given.format(encoders) + SMALL)
    dataset, rows, scores = _served(pipeline, recipe, tmp_path / "bundle")
    logits = Stages(pipeline).trained(recipe, dataset)(*collate(rows, dataset, 24)[:2]).classes.detach().numpy()
    # Export fits a temperature, and rounds the weights.
    assert min(np.abs(softmax(logits * scale) - scores).max() for scale in np.linspace(0.5, 2, 151)) < 0.02
    (hate,) = Moderator.load(tmp_path / "bundle").moderate(["the vermin of this"])
    assert (hate.label, hate.targets, hate.spans) == ("hate", ("origin",), ((4, 10),))


@pytest.mark.parametrize("name", ["encoder", "roberta", "distilbert"])
def test_an_encoder_that_is_taken_apart_gives_what_it_did_whole(name, encoders):
    tokens = transformers.AutoTokenizer.from_pretrained(encoders / name)(FEED[:4], padding=True, return_tensors="pt")
    ids, mask = tokens.input_ids, tokens.attention_mask.bool()
    wanted = transformers.AutoModel.from_pretrained(encoders / name)(ids, mask).last_hidden_state
    assert (Network(str(encoders / name), None, 128).eval().encode(ids, mask)[-1] - wanted)[mask].abs().max() < 1e-4


def test_a_teacher_with_other_tokens_teaches(pipeline, encoders, tmp_path):
    teacher = tmp_path / "teacher.toml"
    teacher.write_text(f'extends = "roberta"\nencoder = "{encoders}/roberta"' + SMALL.replace("+", "\n"))
    given = f"bert-heads+encoder={encoders}/encoder+teacher={teacher}+teacher_share=1{SMALL}"
    _served(pipeline, pipeline.load(given), tmp_path / "bundle")
    mine = Pipeline(encoders, tmp_path, corpora.load("hatexplain", encoders))
    with pytest.raises(TidegateError, match="usual head"):
        mine.build(mine.load(f"adapt+adapts={tmp_path}/bundle"), tmp_path / "adapted")


def test_the_sentence_ensembles_bundle_gives_the_mean_of_its_five_folds(pipeline, data, tmp_path):
    small = f"+encoder={data}/encoder+lstm_units=[24, 16]+dense_units=[32, 16]+epochs=20+learning_rate=1e-2"
    recipe = pipeline.load("sentence-bilstm" + small)
    dataset, rows, scores = _served(pipeline, recipe, tmp_path / "bundle", 0.6)
    ensemble = sentence.train(recipe, dataset, pipeline.checkpoint(recipe))
    by_fold = [fold(ensemble.vectors(*collate(rows, dataset, 64)[:2])).softmax(-1) for fold in ensemble.folds]
    assert len(by_fold) == 5 and np.abs(torch.stack(by_fold).mean(0).detach().numpy() - scores).max() < 1e-3
    assert b"site-packages" not in (tmp_path / "bundle" / "fp32.onnx").read_bytes()


def test_one_step_of_a_bilstm_needs_neither_recurrent_weights_nor_forget_gates():
    theirs, ours, vectors = torch.nn.LSTM(6, 4, bidirectional=True), sentence.OneStepBiLstm(6, 4), torch.randn(5, 6)
    found = dict(theirs.named_parameters())

    def gates(*names):
        ways = torch.stack([sum(found[name + way] for name in names) for way in ("", "_reverse")])
        return ways.unflatten(1, (4, 4))[:, [0, 2, 3]].transpose(0, 1).flatten(0, 2)

    ours.gates.load_state_dict({"weight": gates("weight_ih_l0"), "bias": gates("bias_ih_l0", "bias_hh_l0")})
    assert torch.allclose(ours(vectors), theirs(vectors[None])[0][0], atol=1e-6)


@pytest.mark.parametrize(
    ("steps", "text", "cleaned"),
    [
        (["links"], "See https://a.example/b @Some_1 #BigDay", "See @Some_1 #BigDay"),
        (["mentions", "hashtags", "case"], "Hi @Some_1 #BigDay", "hi big day"),
        (["case", "disguises"], "Sooooo g00d", "so good"),
        (["emoticons", "slang", "contractions"], "idk :) We're off", "i do not know smile we are off"),
        (["spelling"], "the govermnent of Xqzzv", "the government of Xqzzv"),
        (["lemmas", "stop_words"], "the children were running", "child run"),
        (["numbers", "punctuation"], "in 1999, b2b_sales!", "in b2b sales"),
    ],
)
def test_a_bundle_cleans_as_its_recipe_did(steps, text, cleaned, pipeline, tmp_path):
    bundle = pipeline.build(pipeline.load(f"tfidf-bayes+cleaning={json.dumps(steps)}"), tmp_path / "bundle")
    normaliser = Moderator.load(bundle.folder).reader.normaliser
    assert normaliser(text).split() == cleaned.split() and bundle.manifest.format_version == 2
    for post in random.Random(0).sample(FEED, 40):
        traced = normaliser.trace(post)
        assert traced.text == normaliser(post) and (not traced.text or traced.original_range(0, len(traced.text)))


def test_the_shipped_model_keeps_the_first_format_and_has_no_unlicensed_corpus():
    manifest = Bundle.open().manifest
    assert manifest.format_version == 1 and not any(corpora.ORIGINS[name].study_only for name in manifest.corpora)
