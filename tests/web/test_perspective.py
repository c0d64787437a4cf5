"""With Google's own client, and another from PyPI. Only their address is changed."""

import json

import pytest
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from perspective import PerspectiveAPI

from tests.helpers import HATE, KIND
from tests.web.served import TOKEN, serving

BOTH = {"TOXICITY": {}, "IDENTITY_ATTACK": {}}
SPANISH = "Mañana por la tarde vamos a caminar juntos por la orilla del río con nuestros abuelos."


@pytest.fixture(scope="module")
def keyed():
    with serving(TIDEGATE_TOKEN=TOKEN) as server:
        yield server


@pytest.fixture(scope="module")
def analyze(keyed):
    address = f"{keyed.address}/$discovery/rest?version=v1alpha1"
    with discovery.build(
        "commentanalyzer", "v1alpha1", developerKey=TOKEN, discoveryServiceUrl=address, static_discovery=False
    ) as client:
        base = {"requestedAttributes": BOTH}
        yield lambda text, **more: client.comments().analyze(body=base | {"comment": {"text": text}} | more).execute()


def test_the_two_attributes_are_the_models_scores(analyze, moderator):
    (verdict,) = moderator.moderate([HATE])
    reply = analyze(
        HATE, clientToken="t-1", doNotStore=True, languages=["en-GB"], sessionId="s", context={"entries": []}
    )
    values = {name: scores["summaryScore"]["value"] for name, scores in reply.pop("attributeScores").items()}
    toxicity = pytest.approx(verdict.scores["hate"] + verdict.scores["offensive"])
    assert values == {"IDENTITY_ATTACK": verdict.scores["hate"], "TOXICITY": toxicity}
    assert reply == {"languages": ["en-GB"], "detectedLanguages": ["en"], "clientToken": "t-1"}


def test_spans_are_sentences_in_utf16_units_and_a_threshold_drops_low_scores(analyze):
    text = f"🌊🌊 {KIND} {HATE}"
    spans = analyze(text, spanAnnotations=True)["attributeScores"]["TOXICITY"]["spanScores"]
    units = text.encode("utf-16-le")
    assert [units[2 * span["begin"] : 2 * span["end"]].decode("utf-16-le") for span in spans] == [f"🌊🌊 {KIND}", HATE]
    strict = {"requestedAttributes": {"TOXICITY": {"scoreThreshold": 0.5}}, "spanAnnotations": True}
    assert analyze(text, **strict)["attributeScores"]["TOXICITY"]["spanScores"] == spans[1:]
    assert analyze(KIND, **strict)["attributeScores"] == {"TOXICITY": {}}
    assert len(analyze("Go on. " * 1_200, spanAnnotations=True)["attributeScores"]["TOXICITY"]["spanScores"]) == 400


@pytest.mark.parametrize(
    ("text", "more", "kind"),
    [
        ("", {}, "COMMENT_EMPTY"),
        ("https://a.test/b ...", {}, "LANGUAGE_DETECTION_FAILED"),
        ("a" * 100_001, {}, "COMMENT_TOO_LONG"),
        (KIND, {"requestedAttributes": {}}, "NO_REQUESTED_ATTRIBUTES"),
        (KIND, {"requestedAttributes": BOTH | {"THREAT": {}}}, "INVALID_REQUEST"),
        (KIND, {"requestedAttributes": {"TOXICITY": {"scoreType": "PERCENTILE"}}}, "INVALID_REQUEST"),
        (KIND, {"languages": ["en", "fr"]}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
        (SPANISH, {"languages": ["en"]}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
    ],
    ids=range(8),
)
def test_what_the_model_cannot_say_is_refused_in_googles_shape(analyze, text, more, kind):
    with pytest.raises(HttpError) as raised:
        analyze(text, **more)
    error = json.loads(raised.value.content)["error"]
    assert (error["code"], error["status"], error["details"][0]["errorType"]) == (400, "INVALID_ARGUMENT", kind)


def test_unsupported_attributes_are_dropped_only_on_request(analyze):
    wanted = {"requestedAttributes": {"TOXICITY": {}, "THREAT": {}}, "dropUnsupportedAttributes": True}
    assert list(analyze(KIND, **wanted)["attributeScores"]) == ["TOXICITY"]
    assert analyze(SPANISH, **wanted) == {"attributeScores": {}, "languages": ["es"], "detectedLanguages": ["es"]}


def test_another_client(keyed):
    client = PerspectiveAPI(TOKEN)
    client.api_client.url = f"{keyed.address}/v1alpha1/{{endpoint}}"
    assert client.score(KIND)["TOXICITY"] < 0.2 < 0.8 < client.score(HATE, ["IDENTITY_ATTACK"])["IDENTITY_ATTACK"]
