"""`/v1/moderate` and `/v1/models`."""

import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from tidegate import emit
from tidegate.errors import RecordError
from tidegate.events import LabelEvent, PlainPost
from tidegate.post import Post
from tidegate.scoring.bundle import MANIFEST, Bundle
from tidegate.scoring.moderator import Moderator
from tidegate.settings import SourceSettings
from tidegate.sources import decode_json
from tidegate.web.replies import Refusal, body_of, described, reply
from tidegate.web.scorer import Scorers

MAX_POSTS = 10_000
_CHUNK_BYTES = 262_144
_PLAIN = SourceSettings()


class ModerateRequest(BaseModel, use_attribute_docstrings=True):
    posts: list[PlainPost] = Field(max_length=MAX_POSTS)
    model: str | None = None
    """An id or a name from `/v1/models`. Default: the first."""


class ModerateReply(BaseModel):
    results: list[LabelEvent]


class ModelCard(BaseModel, use_attribute_docstrings=True):
    id: str
    name: str
    device: str
    policy: str
    alert_threshold: float
    languages: list[str]
    recipe: dict[str, Any]
    corpora: dict[str, Any]
    """What it learnt from, with makers and licences."""
    scores: dict[str, Any]
    """As `tidegate eval --record` left them."""
    download: str
    size_bytes: int


class ModelsReply(BaseModel):
    models: list[ModelCard]


def routes(scorers: Scorers) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.post("/moderate", **described(ModerateReply, 404, 429, takes=ModerateRequest))
    async def moderate(request: Request) -> Response:
        """One label event for each post, in order. Nothing is stored."""
        body = await body_of(request)
        posts = _posts(body)
        scorer = scorers.named(body.get("model"))
        verdicts, at = await scorer([post.text for post in posts]), emit.now()
        model, policy = scorer.moderator.model, scorer.moderator.policy
        return reply(
            {"results": [emit.label(*pair, model, policy, None, at) for pair in zip(posts, verdicts, strict=True)]}
        )

    cards = ModelsReply(models=[_card(scorer.moderator) for scorer in scorers])

    @router.get("/models")
    async def models() -> ModelsReply:
        """The loaded bundles."""
        return cards

    @router.get("/models/{model}/bundle.zip", response_class=_Zip, **described(None, 404))
    async def download(model: str) -> Response:
        """Unpack it, and give its folder to `--model`."""
        bundle = scorers.named(model).moderator.bundle
        return _Zip(_archive(bundle), headers={"Content-Disposition": f"attachment; filename={quote(bundle.id)}.zip"})

    return router


def _posts(body: Any) -> list[Post]:
    if not isinstance(body, dict) or not isinstance(records := body.get("posts"), list):
        raise Refusal(400, 'The body must be like {"posts": [{"id": "1", "text": "…"}]}.')
    if len(records) > MAX_POSTS:
        raise Refusal(413, f"A request may have {MAX_POSTS:,} posts.")
    posts = [decode_json(record, _PLAIN) for record in records]
    for at, post in enumerate(posts):
        if isinstance(post, RecordError):
            raise Refusal(413 if post.reason == "too_large" else 400, f"posts[{at}]: {post}.")
    return posts  # type: ignore[return-value]


def _files(bundle: Bundle) -> list[Path]:
    """Only what the manifest lists, and only from the bundle's own folder."""
    return [file for file in sorted(bundle.folder.iterdir()) if file.name in (MANIFEST, *bundle.manifest.checksums)]


def _card(moderator: Moderator) -> ModelCard:
    return ModelCard(
        **moderator.bundle.manifest.model_dump(include={"name", "languages", "recipe", "corpora", "scores"}),
        id=moderator.model,
        device=moderator.device,
        policy=moderator.policy.id,
        alert_threshold=moderator.policy.alert_threshold,
        download=f"/v1/models/{quote(moderator.model, '@')}/bundle.zip",
        size_bytes=sum(file.stat().st_size for file in _files(moderator.bundle)),
    )


class _Zip(StreamingResponse):
    media_type = "application/zip"


def _archive(bundle: Bundle) -> Iterator[bytes]:
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
            for path in _files(bundle):
                archive.write(path, path.name)
        file.seek(0)
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
