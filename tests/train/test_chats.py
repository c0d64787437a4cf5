import json

import pytest

from loadtest.broker import free_port
from tests.explain.endpoint import Endpoint, completion, marks_vermin
from tests.helpers import json_lines, tidegate
from tidegate.explain import capitals
from tidegate_train.corpora import ORIGINS

POSTS = {
    "train": [
        "they are *vermin* <user>",
        "große *scheiße*",
        "those *rats* again",
        "the *vermin* are here",
        "a fine day",
    ],
    "val": ["those *rats* again"],
    "test": ["the *vermin* are here", "*filthy* *vermin* everywhere", "an *idiot* wrote this", "a good day"],
}


@pytest.fixture
def corpus(tmp_path):
    """Stars mark the rationale."""
    posts = {
        f"{split} {text}": {
            "post_tokens": text.replace("*", "").split(),
            "annotators": [{"label": "hatespeech" if "*" in text else "normal", "target": ["None"]}] * 3,
            "rationales": [[int("*" in word) for word in text.split()]] * ("*" in text),
        }
        for split, texts in POSTS.items()
        for text in texts
    }
    divisions = {split: [f"{split} {text}" for text in texts] for split, texts in POSTS.items()}
    for file, content in zip(ORIGINS["hatexplain"].files, (posts, divisions), strict=True):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(json.dumps(content))
    return tmp_path


def test_chats_ask_as_the_explainer_does_and_hold_no_held_out_text(corpus):
    done = tidegate("rationales", "export", corpus / "chats", "--data", corpus)
    assert done.returncode == 0, done.stderr
    taught = {"train": ["they are VERMIN @user", "große SCHEISSE"], "validation": ["those RATS again"]}
    files = {file.stem: json_lines(file.read_text()) for file in (corpus / "chats").iterdir()}
    assert {split: [chat["messages"][-1]["content"] for chat in chats] for split, chats in files.items()} == taught
    *question, answer = files["train"][1]["messages"]
    assert question == capitals.question("große scheiße") and answer["role"] == "assistant"


def test_a_dropped_reply_scores_nothing_and_both_are_scored_on_the_same_posts(corpus):
    with Endpoint() as endpoint:
        endpoint.behave = lambda text: completion("No.") if "idiot" in text else marks_vermin(text)
        done = tidegate("rationales", "score", "--data", corpus, *endpoint.flags)
    assert done.returncode == 0, done.stderr
    sections = json.loads(done.stdout)["sections"]
    chat = {name: measure["value"] for name, measure in sections["chat_model"].items()}
    assert chat["word F1"] == pytest.approx((1 + 2 / 3 + 0) / 3, abs=1e-4)
    assert chat["word F1 where the reply was kept"] == pytest.approx((1 + 2 / 3) / 2, abs=1e-4)
    assert chat["dropped"] == pytest.approx(1 / 3, abs=1e-4)
    assert sections["every_word"]["word F1"]["value"] == pytest.approx((0.4 + 0.8 + 0.4) / 3, abs=1e-4)
    assert [measure["posts"] for measure in sections["built_in"].values()] == [3, 2]


def test_scoring_an_endpoint_that_is_down_fails_at_once(corpus):
    url = f"http://127.0.0.1:{free_port()}/v1"
    done = tidegate("rationales", "score", "--data", corpus, "--explain-url", url, "--explain-model", "marker")
    assert (done.returncode, done.stdout) == (1, "") and "Cannot reach" in done.stderr
