"""The pipeline's order and bounds, with the shipped model and an outbox that the test holds."""

import asyncio
import json
from concurrent.futures import Future
from types import SimpleNamespace

from tests.helpers import KIND
from tidegate.scoring.moderator import GROUP_POSTS
from tidegate.settings import Settings
from tidegate.stream.lanes import LONG_CHARS
from tidegate.stream.ledger import Ledger
from tidegate.stream.pipeline import MAX_RECORDS_IN_FLIGHT, Pipeline

LONG = f"{KIND} " * 100


class Rig:
    """Long posts get their verdicts only when `release` is done."""

    def __init__(self, moderator):
        self.model, self.policy, self._moderator = moderator.model, moderator.policy, moderator
        self.release, self.acknowledged, self.ledger = Future(), asyncio.Future(), Ledger()
        self.labelled, self.tasks = [], []
        self.pipeline = Pipeline(self, self, Settings(), lambda work: self.tasks.append(asyncio.create_task(work)))

    def submit(self, texts):
        if any(len(text) > LONG_CHARS for text in texts):
            self.release.result(60)
        return self._moderator.submit(texts)

    def put(self, messages):
        self.labelled += [json.loads(value)["source"]["offset"] for _, _, value in messages]
        return self.acknowledged

    async def accept(self, posts, first=0):
        records = [
            SimpleNamespace(
                topic="t",
                partition=0,
                offset=offset,
                timestamp=0,
                key=None,
                value=json.dumps({"id": name, "text": text}).encode(),
            )
            for offset, (name, text) in enumerate(posts, first)
        ]
        await self.pipeline.accept(records, self.ledger)

    async def until_labelled(self, count):
        async with asyncio.timeout(60):
            while len(self.labelled) < count:  # noqa: ASYNC110
                await asyncio.sleep(0.01)


def test_a_long_post_holds_back_only_its_own_later_events_and_the_commit(moderator):
    async def scenario():
        rig = Rig(moderator)
        rig.acknowledged.set_result(None)
        await rig.accept([("a", KIND), ("a", LONG), ("b", KIND), ("a", KIND)])
        await rig.accept([("a", KIND), ("c", KIND)], first=4)
        await rig.until_labelled(3)
        assert (rig.labelled, rig.ledger.delivered) == ([0, 2, 5], {})
        rig.release.set_result(None)
        await rig.pipeline.drain(rig.ledger)
        assert (rig.labelled, rig.ledger.delivered) == ([0, 2, 5, 1, 3, 4], {0: 6})

    asyncio.run(scenario())


def test_without_acknowledgements_nothing_is_committed_and_intake_stops(moderator):
    async def scenario():
        rig, total = Rig(moderator), MAX_RECORDS_IN_FLIGHT + 2 * GROUP_POSTS
        accepting = asyncio.create_task(rig.accept([(number, "hi") for number in range(total)]))
        await rig.until_labelled(MAX_RECORDS_IN_FLIGHT)
        await asyncio.sleep(0.2)
        assert (len(rig.labelled), rig.ledger.delivered, accepting.done()) == (
            MAX_RECORDS_IN_FLIGHT,
            {},
            False,
        )
        rig.acknowledged.set_result(None)
        await accepting
        await rig.until_labelled(total)
        await rig.pipeline.drain(rig.ledger)
        assert (rig.labelled, rig.ledger.delivered) == (list(range(total)), {0: total})

    asyncio.run(scenario())


def test_a_drain_does_not_wait_for_work_that_has_written_nothing(moderator):
    async def scenario():
        rig = Rig(moderator)
        rig.acknowledged.set_result(None)
        await rig.accept([("a", KIND)])
        await rig.until_labelled(1)
        await rig.accept([("b", LONG)], first=1)
        await rig.pipeline.drain(rig.ledger)
        rig.release.set_result(None)
        await asyncio.gather(*rig.tasks)
        assert (rig.labelled, rig.ledger.delivered) == ([0], {0: 1})

    asyncio.run(scenario())
