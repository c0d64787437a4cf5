"""Peer (a): a Faust worker as its manual teaches, with DistilBERT in torch fp32."""

import asyncio
import sys
import tempfile
from typing import Any

import faust
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from loadtest.peers import MAX_TOKENS
from tidegate.events import LABELS


async def main(brokers: str, topic: str, threads: str, encoder: str, folder: str) -> None:
    torch.set_num_threads(int(threads))
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    model = AutoModelForSequenceClassification.from_pretrained(encoder, num_labels=len(LABELS)).eval()
    app = faust.App(
        topic, broker=f"kafka://{brokers}", web_enabled=False, datadir=folder, loop=asyncio.get_running_loop()
    )
    labels = app.topic(f"{topic}.labels")

    @torch.inference_mode()
    def classify(texts: list[str]) -> Any:
        tokens = tokenizer(texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        return model(**tokens).logits.softmax(-1).tolist()

    async def moderate(stream: Any) -> None:
        async for posts in stream.take(32, within=0.05):
            rows = await asyncio.to_thread(classify, [post["text"] for post in posts])
            for post, row in zip(posts, rows, strict=True):
                event = {"post_id": post["id"], "scores": dict(zip(LABELS, row, strict=True))}
                await labels.send(key=post["id"].encode(), value=event)

    app.agent(app.topic(topic, key_serializer="raw"))(moderate)
    await app.start()
    await asyncio.Future()


if __name__ == "__main__":
    brokers, topic, threads, encoder = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(brokers, topic, threads, encoder, folder))
