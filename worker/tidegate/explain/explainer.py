"""Gets each post an outcome. A fault of the endpoint's is waited out, and only a post's own fault ends its turn."""

import asyncio
import logging
import random
from dataclasses import dataclass

from tidegate import metrics
from tidegate.events import MAX_SPANS, ExplanationStatus
from tidegate.explain import capitals
from tidegate.explain.chat import Chat, ChatError

log = logging.getLogger(__name__)

# A model's time grows with the text, so this is cut to the length of the post that it stands in for.
_CONTROL = (
    "good morning to everyone who came along to the market on saturday. the bread sold out by ten, the weather held "
    "until we had packed up, and the band played for an hour longer than planned. next week there will be a stall for "
    "seedlings, so do bring a box or a basket."
)
_SHORTEST_CONTROL = len("good morning")
_TRIES = {"refused": 2, "broken": 3}
_FIRST_WAIT_S, _LONGEST_WAIT_S, _LONGEST_ASKED_WAIT_S = 0.5, 30, 600


@dataclass(frozen=True)
class Explanation:
    status: ExplanationStatus
    spans: tuple[capitals.Range, ...] = ()


class Explainer:
    def __init__(self, chat: Chat, concurrency: int) -> None:
        self._chat = chat
        self._turns = asyncio.Semaphore(concurrency)

    async def check(self, chars: int = 0) -> None:
        """Raises `ChatError` unless the endpoint answers a harmless text."""
        await self._ask(_CONTROL[: max(chars, _SHORTEST_CONTROL)])

    async def explain(self, text: str) -> Explanation:
        """Waits for as long as the endpoint is down. Raises `ChatError` if it refuses every text."""
        if not capitals.can_be_marked(text):
            return Explanation("caseless")
        # The turn is held through the waits, so that an endpoint in trouble gets fewer requests.
        async with self._turns:
            reply = await self._insist(text)
        if reply is None:
            return Explanation("failed")
        spans = capitals.read(text, reply)
        return Explanation("dropped") if spans is None else Explanation("explained", tuple(spans[:MAX_SPANS]))

    async def _insist(self, text: str) -> str | None:
        strikes, wait_s = 0, _FIRST_WAIT_S
        while True:
            try:
                return await self._ask(text)
            except ChatError as error:
                fault = error
            if fault.kind != "busy" and await self._answers_others(len(text)):
                strikes += 1
                if strikes >= _TRIES[fault.kind]:
                    log.warning("Gave up on one post, since the endpoint answers others: %s", fault.what)
                    return None
            pause_s = max(wait_s * random.uniform(0.5, 1), min(fault.retry_after_s, _LONGEST_ASKED_WAIT_S))
            log.warning("%s Trying again in %.1f s.", fault, pause_s)
            await asyncio.sleep(pause_s)
            wait_s = min(2 * wait_s, _LONGEST_WAIT_S)

    async def _answers_others(self, chars: int) -> bool:
        try:
            await self.check(chars)
        except ChatError as error:
            if error.kind == "refused":
                raise
            return False
        return True

    async def _ask(self, text: str) -> str:
        try:
            with metrics.CHAT_TIME.time():
                return await self._chat.reply(capitals.question(text))
        except ChatError as error:
            metrics.CHAT_FAULTS.labels(error.kind).inc()
            raise
