"""A data folder in the corpora's shapes, made from the demo's feed, and an encoder small enough to train at once."""

import csv
import json
import random

import pytest
import torch
from transformers import BertConfig, BertModel, BertTokenizer

from tests.helpers import FEED, tidegate
from tidegate_train.corpora import ORIGINS

WORDS = {"hatespeech": "vermin", "offensive": "idiot", "normal": "lovely"}


def _hatexplain(chance):
    """The label is decided by one word, which is also the rationale."""
    filler = sorted({word for text in FEED[:25] for word in text.lower().split() if word.isalpha()} - {*WORDS.values()})
    posts = {}
    for number in range(900):
        label, tokens = chance.choice(list(WORDS)), chance.choices(filler, k=chance.randint(3, 8))
        tokens.insert(chance.randrange(len(tokens)), WORDS[label])
        annotator = {
            "label": label,
            "target": ["Refugee" if label == "hatespeech" else chance.choice(["Women", "None"])],
        }
        masks = [] if label == "normal" else [[int(token == WORDS[label]) for token in tokens]]
        posts[str(number)] = {"post_tokens": tokens, "annotators": [annotator] * 3, "rationales": masks}
    posts["0"] = posts["899"]
    ids = list(posts)
    return posts, {"train": ids[:700], "val": ids[700:800], "test": ids[800:]}, filler


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("data"), random.Random(0)

    def files(name):
        paths = [folder / file for file in ORIGINS[name].files]
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        return paths

    *contents, filler = _hatexplain(chance)
    for path, content in zip(files("hatexplain"), contents, strict=True):
        path.write_text(json.dumps(content))
    ordinary = [" ".join(chance.choices(filler, k=chance.randint(3, 8))) for _ in range(700)]
    files("goemotions")[0].write_text("\n".join(ordinary[:500]))
    files("everyday")[0].write_text(
        "".join(json.dumps({"text": text, "part": "made up"}) + "\n" for text in ordinary[500:])
    )
    with files("hatecheck")[0].open("w", newline="") as table:
        rows = [("<b>_h", "the vermin", "hateful"), ("kind_nh", "the lovely", "non-hateful")]
        csv.writer(table).writerows([("functionality", "test_case", "label_gold"), *rows])
    counts, words = files("twitteraae")
    counts.write_text("".join("900\t1\t1\t1\n" if at % 3 == 0 else "1\t1\t1\t900\n" for at in range(len(filler))))
    words.write_text("".join(f"1\t{word}\n" for word in filler))

    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "?", '"', *filler, *WORDS.values()]
    BertTokenizer(vocab={word: at for at, word in enumerate(vocabulary)}).save_pretrained(folder / "encoder")
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(vocabulary), **shape)).save_pretrained(folder / "encoder")
    return folder


@pytest.fixture(scope="session")
def recipes(data):
    common = f'encoder = "{data / "encoder"}"\nepochs = 6\nlearning_rate = 5e-3\nwindow_tokens = 24\n'
    (data / "teacher.toml").write_text(
        common + "reinitialised_layers = 1\nexit_after = 1\n[corpora]\nhatexplain = {}\ngoemotions = {}\n"
    )
    (data / "student.toml").write_text(
        f'{common}layers = [0]\nfeed_forward = 32\nteacher = "{data / "teacher.toml"}"\ngate_pass_rate = 0.1\n'
        "altered_share = 0.05\nheads = 1\nrude_above = 0.3\n"
        "[corpora]\nhatexplain = { variants = 50, excerpts = 50 }\ngoemotions = { rows = 200, hardest = 20 }\n"
    )
    return data


@pytest.fixture(scope="session")
def student(recipes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("student")
    done = tidegate(
        "train",
        recipes / "student.toml",
        "--data",
        recipes,
        "--work",
        folder / "work",
        "--output",
        folder / "bundle",
        env={"OMP_NUM_THREADS": "1"},
    )
    assert done.returncode == 0, done.stderr
    return folder / "bundle"
