"""The protocol of Google's Perspective API, for the two attributes that the model has."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, ValidationError
from pydantic.alias_generators import to_camel

from tidegate.errors import RecordError, describe
from tidegate.events import MAX_POST_CHARS, Label
from tidegate.post import Verdict
from tidegate.scoring.text.language import likeliest_language
from tidegate.sources.record import post
from tidegate.web.replies import Refusal, body_of, described, reply
from tidegate.web.scorer import Scorers

ATTRIBUTES: dict[str, Callable[[Mapping[Label, float]], float]] = {
    "TOXICITY": lambda scores: min(1, round(scores["hate"] + scores["offensive"], 4)),
    "IDENTITY_ATTACK": lambda scores: scores["hate"],
}
MAX_SPANS = 500
_PATH = "v1alpha1/comments:analyze"
_SENTENCE = re.compile(r"\S.*?(?:[.!?…][\"')”’]*+(?=\s)|$)", re.MULTILINE)


class _Message(BaseModel, alias_generator=to_camel, validate_by_name=True):
    """Google takes either spelling of a name, and null for any field."""


class TextEntry(_Message):
    text: str | None = None
    type: Literal["PLAIN_TEXT", "TEXT_TYPE_UNSPECIFIED"] | None = None


class AttributeParameters(_Message):
    score_type: Literal["PROBABILITY", "SCORE_TYPE_UNSPECIFIED"] | None = None
    score_threshold: float | None = None


class AnalyzeCommentRequest(_Message):
    comment: TextEntry | None = None
    requested_attributes: dict[str, AttributeParameters | None] | None = None
    languages: list[Annotated[str, Field(max_length=64)]] | None = Field(None, max_length=100)
    span_annotations: bool | None = None
    drop_unsupported_attributes: bool | None = None
    do_not_store: bool | None = None
    client_token: str | None = Field(None, max_length=MAX_POST_CHARS)


class Score(_Message):
    value: float
    type: Literal["PROBABILITY"]


class SpanScore(_Message):
    begin: int
    end: int
    score: Score


class AttributeScores(_Message):
    summary_score: Score | None = None
    span_scores: list[SpanScore] = []


class AnalyzeCommentResponse(_Message):
    attribute_scores: dict[str, AttributeScores]
    languages: list[str]
    detected_languages: list[str]
    client_token: str | None = None


def routes(scorers: Scorers) -> APIRouter:
    router, scorer = APIRouter(), scorers.named(None)
    supported = scorer.moderator.bundle.manifest.languages

    @router.post(f"/{_PATH}", **described(AnalyzeCommentResponse, 429, takes=AnalyzeCommentRequest))
    async def analyze(request: Request) -> Response:
        """`IDENTITY_ATTACK` is the hate score, and `TOXICITY` the hate and offensive scores together."""
        asked = await _read(request)
        text, wanted = _text(asked), _attributes(asked)
        if not text.strip():
            raise _refusal("Comment must be non-empty.", "COMMENT_EMPTY")
        sentences = list(_sentences(text)) if asked.span_annotations else []
        whole, *parts = await scorer([text, *(text[start:end] for start, end in sentences)])
        detected = [supported[0] if whole.scores else "und" if whole.status == "empty" else likeliest_language(text)]
        claimed = [code for code in asked.languages or () if re.split("[-_]", code.lower())[0] not in supported]
        if foreign := claimed or ([] if whole.scores else detected):
            if not asked.drop_unsupported_attributes:
                raise _unsupported(
                    next(iter(wanted)), foreign, "requestedLanguages" if claimed else "detectedLanguages"
                )
            wanted = {}
        # Offsets are in UTF-16 code units.
        units = [0, *accumulate(1 + (char > "\uffff") for char in text)]
        spans = [(units[start], units[end], part) for (start, end), part in zip(sentences, parts, strict=True)]
        scores = {name: _scores(name, how, whole, spans or [(0, units[-1], whole)]) for name, how in wanted.items()}
        answer = {"attributeScores": scores, "languages": asked.languages or detected, "detectedLanguages": detected}
        return reply(answer | ({"clientToken": asked.client_token} if asked.client_token else {}))

    @router.get("/$discovery/rest")
    async def discovery(request: Request) -> dict[str, Any]:
        """What Google's client libraries build themselves from."""
        return _discovery(str(request.base_url))

    return router


async def _read(request: Request) -> AnalyzeCommentRequest:
    try:
        return AnalyzeCommentRequest.model_validate(await body_of(request))
    except (ValidationError, Refusal) as error:
        if isinstance(error, Refusal) and error.code != 400:
            raise
        raise _refusal(describe(error), "INVALID_REQUEST") from None


def _text(asked: AnalyzeCommentRequest) -> str:
    try:
        return post("", [("comment.text", asked.comment and asked.comment.text)]).text
    except RecordError:
        raise _refusal(
            f"Comment text too long. The limit is {MAX_POST_CHARS:,} characters.", "COMMENT_TOO_LONG"
        ) from None


def _attributes(asked: AnalyzeCommentRequest) -> dict[str, AttributeParameters | None]:
    if not asked.requested_attributes:
        raise _refusal("Missing requested_attributes", "NO_REQUESTED_ATTRIBUTES")
    unknown = [name for name in asked.requested_attributes if name not in ATTRIBUTES]
    if unknown and not asked.drop_unsupported_attributes:
        message = f"Unknown requested attribute: {unknown[0][:80]}. Tidegate has {' and '.join(ATTRIBUTES)}."
        raise _refusal(message, "INVALID_REQUEST")
    return {name: how for name, how in asked.requested_attributes.items() if name in ATTRIBUTES}


def _sentences(text: str) -> Iterator[tuple[int, int]]:
    """Past the limit, each span holds several."""
    found = [match.span() for match in _SENTENCE.finditer(text)]
    step = len(found) // (MAX_SPANS + 1) + 1
    return ((found[at][0], found[min(at + step, len(found)) - 1][1]) for at in range(0, len(found), step))


def _scores(
    name: str, how: AttributeParameters | None, whole: Verdict, spans: list[tuple[int, int, Verdict]]
) -> dict[str, Any]:
    def score(verdict: Verdict) -> dict[str, Any] | None:
        if verdict.scores and (value := ATTRIBUTES[name](verdict.scores)) >= ((how and how.score_threshold) or 0):
            return {"value": value, "type": "PROBABILITY"}
        return None

    kept = [{"begin": begin, "end": end, "score": each} for begin, end, part in spans if (each := score(part))]
    return {key: value for key, value in {"spanScores": kept, "summaryScore": score(whole)}.items() if value}


def _refusal(message: str, kind: str, **more: Any) -> Refusal:
    return Refusal(
        400, message, {"@type": "type.googleapis.com/google.commentanalyzer.v1alpha1.Error", "errorType": kind, **more}
    )


def _unsupported(attribute: str, languages: list[str], how_known: str) -> Refusal:
    if languages == ["und"]:
        return _refusal("Unable to detect language. The comment may hold no words.", "LANGUAGE_DETECTION_FAILED")
    return _refusal(
        f"Attribute {attribute} does not support request languages: {', '.join(languages)}",
        "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
        languageNotSupportedByAttributeError={how_known: languages, "attribute": attribute},
    )


def _discovery(root: str) -> dict[str, Any]:
    request, response = AnalyzeCommentRequest.__name__, AnalyzeCommentResponse.__name__
    method = {
        "id": "commentanalyzer.comments.analyze",
        "path": _PATH,
        "httpMethod": "POST",
        "parameters": {},
        "parameterOrder": [],
        "request": {"$ref": request},
        "response": {"$ref": response},
    }
    return {
        "kind": "discovery#restDescription",
        "discoveryVersion": "v1",
        "id": "commentanalyzer:v1alpha1",
        "name": "commentanalyzer",
        "version": "v1alpha1",
        "protocol": "rest",
        "rootUrl": root,
        "baseUrl": root,
        "servicePath": "",
        "parameters": {name: {"type": "string", "location": "query"} for name in ("key", "alt", "quotaUser")},
        "schemas": {name: {"id": name, "type": "object"} for name in (request, response)},
        "resources": {"comments": {"methods": {"analyze": method}}},
    }
