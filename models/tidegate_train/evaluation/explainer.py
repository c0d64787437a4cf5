"""A chat model's marks beside the bundle's own, on the same posts of HateXplain."""

import asyncio
import logging
import random
from collections.abc import Sequence
from typing import get_args

import numpy as np

from tidegate.events import ExplanationStatus
from tidegate.explain.chat import Chat
from tidegate.explain.explainer import Explainer, Explanation
from tidegate.settings import Settings
from tidegate_train import corpora
from tidegate_train.corpora.example import Example
from tidegate_train.evaluation.bench import Bench
from tidegate_train.evaluation.measures import Measures, Report, mean, share
from tidegate_train.evaluation.rationales import Ranges, by_word

log = logging.getLogger(__name__)

_LOG_EVERY = 25


def compare(settings: Settings, split: str, sample: int | None) -> Report:
    """A post with no marks scores 0, whether its reply was dropped or the bundle took it for normal."""
    chat, bench = Chat(settings), Bench(settings)
    examples = [
        example
        for example in corpora.load("hatexplain", settings.data)
        if example.split == split and example.gold != "normal" and example.rationale
    ]
    random.Random(0).shuffle(examples)
    examples = examples[:sample]
    log.info("Sending %d posts to %s at %s", len(examples), chat.model, chat.origin)
    explanations = asyncio.run(_explain(chat, settings.explain_concurrency, examples))
    statuses = np.array([explanation.status for explanation in explanations])

    def word_f1(spans: Sequence[Ranges]) -> Measures:
        scores = np.array([by_word(example, said)[0] for example, said in zip(examples, spans, strict=True)])
        return {"word F1": mean(scores), "word F1 where the reply was kept": mean(scores[statuses == "explained"])}

    outcomes = {status: share(statuses == status) for status in get_args(ExplanationStatus)}
    return Report(
        model=bench.moderator.model,
        policy=bench.moderator.policy.id,
        alert_threshold=bench.moderator.policy.alert_threshold,
        posts=f"{len(examples)} hateful or offensive posts of HateXplain's {split} split, marked by {chat.model}",
        sections={
            "chat_model": word_f1([explanation.spans for explanation in explanations]) | outcomes,
            "built_in": word_f1([verdict.spans for verdict in bench.score(examples).verdicts]),
            "every_word": word_f1([[(0, len(example.text))] for example in examples]),
        },
    )


async def _explain(chat: Chat, concurrency: int, examples: Sequence[Example]) -> list[Explanation]:
    async with chat:
        explainer = Explainer(chat, concurrency)
        await explainer.check()
        asked = [asyncio.create_task(explainer.explain(example.text)) for example in examples]
        for count, answered in enumerate(asyncio.as_completed(asked), 1):
            await answered
            if count % _LOG_EVERY == 0:
                log.info("Answered: %d of %d", count, len(asked))
        return [task.result() for task in asked]
