"""One request of OpenAI's chat protocol. What an endpoint sends may quote a post or the key, so no error holds it."""

import re
from typing import Any, Literal, Self

import aiohttp
import orjson
from pydantic import BaseModel, Field, ValidationError

from tidegate.errors import TidegateError
from tidegate.explain.capitals import Messages
from tidegate.settings import ExplainSettings

Fault = Literal["busy", "broken", "refused"]

MAX_REPLY_BYTES = 262_144
_MAX_REPLY_TOKENS = 4_096
_THINKING_TOKENS = 8_192
_KEY_ADVICE = "Check TIDEGATE_EXPLAIN_KEY or --explain-key-file."
_ADVICE = {
    401: _KEY_ADVICE,
    403: _KEY_ADVICE,
    404: "Check --explain-url, which often ends in /v1, and --explain-model.",
}


class ChatError(TidegateError):
    """`busy` is never a post's fault. `broken` may pass, and `refused` will not."""

    def __init__(self, kind: Fault, what: str, advice: str = "", retry_after_s: int = 0) -> None:
        super().__init__(f"{what} {advice}".strip())
        self.kind = kind
        self.what = what
        self.retry_after_s = retry_after_s


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class Chat:
    """Text goes to the address given and no other: no redirect is followed, and no proxy is used."""

    def __init__(self, settings: ExplainSettings) -> None:
        url = settings.explain_url
        if not (url and settings.explain_model):
            raise TidegateError(
                "Set --explain-url and --explain-model. Posts' text is sent there, so it has no default."
            )
        if url.username or url.password:
            raise TidegateError("--explain-url must hold no login. Set TIDEGATE_EXPLAIN_KEY or --explain-key-file.")
        self.model = settings.explain_model
        self.origin = f"{url.scheme}://{url.host}:{url.port}"
        base = (url.path or "").rstrip("/").removesuffix("/chat/completions")
        self._url = f"{self.origin}{base}/chat/completions" + (f"?{url.query}" if url.query else "")
        self._headers = {"Authorization": f"Bearer {key}"} if (key := _key(settings)) else {}
        self._settings = settings

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            headers=self._headers, timeout=aiohttp.ClientTimeout(self._settings.explain_timeout_s)
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def reply(self, messages: Messages) -> str:
        """Empty where the model gave no text, or too much. Raises `ChatError`."""
        request = {"model": self.model, "messages": messages} | self._limits(messages[-1]["content"])
        body = bytearray()
        try:
            async with self._session.post(self._url, json=request, allow_redirects=False) as response:
                if response.status != 200:
                    raise self._error(response)
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        return ""
            return _Completion.model_validate(orjson.loads(body)).choices[0].message.content or ""
        except (ValidationError, orjson.JSONDecodeError):
            raise ChatError("refused", f"{self.origin} sent no chat completion.", "Check --explain-url.") from None
        except TimeoutError:
            raise ChatError("broken", f"{self.origin} did not answer within --explain-timeout-s.") from None
        except aiohttp.ClientSSLError:
            raise ChatError("refused", f"No TLS with {self.origin}.", "Check its scheme, and SSL_CERT_FILE.") from None
        except aiohttp.ClientConnectorError:
            raise ChatError("busy", f"Cannot reach {self.origin}.", "Check that it is running.") from None
        except aiohttp.ClientError as error:
            raise ChatError("broken", f"{self.origin} broke off its answer ({type(error).__name__}).") from None

    def _limits(self, text: str) -> dict[str, Any]:
        """Some servers know only `max_tokens`, which OpenAI's reasoning models refuse, as they do a temperature."""
        tokens = min(32 + len(text.encode()), _MAX_REPLY_TOKENS)
        if self._settings.explain_reasoning:
            return {"max_completion_tokens": tokens + _THINKING_TOKENS}
        return {"max_tokens": tokens, "temperature": 0}

    def _error(self, response: aiohttp.ClientResponse) -> ChatError:
        said = f"{self.origin} answered {response.status}."
        if response.status in (429, 503):
            asked = re.fullmatch("[0-9]{1,9}", response.headers.get("Retry-After", ""))
            return ChatError("busy", said, "It is busy, or its quota is spent.", int(asked[0]) if asked else 0)
        if response.status >= 500 or response.status in (408, 409):
            return ChatError("broken", said)
        if response.status in range(300, 400):
            return ChatError("refused", said, "Redirects are not followed, so give the last address.")
        advice = _ADVICE.get(response.status, "Check --explain-model, and whether it needs --explain-reasoning.")
        return ChatError("refused", said, advice)


def _key(settings: ExplainSettings) -> str | None:
    key = settings.explain_key.get_secret_value() if settings.explain_key else None
    if settings.explain_key_file:
        if key:
            raise TidegateError("Set --explain-key or --explain-key-file, not both.")
        key = settings.explain_key_file.read_text("utf-8-sig", errors="replace")
    if key is not None and not re.fullmatch("[!-~]+", key := key.strip()):
        raise TidegateError("The explainer's key must be one word in ASCII.")
    return key
