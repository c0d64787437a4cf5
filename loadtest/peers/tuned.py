"""Peer (b): a bare confluent-kafka loop with fused int8 DistilBERT, in batches of one length.

It has Tidegate's graph builder and runtime options, and none of its other work: no normaliser, language
check, windows, rationales, alerts or metrics.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from confluent_kafka import Consumer, Producer
from tokenizers import Tokenizer

from loadtest.peers import ENCODER, MAX_TOKENS
from tidegate.events import LABELS
from tidegate.scoring.bundle import MANIFEST, TOKENIZER, Bundle, Manifest, Thresholds, checksum
from tidegate.scoring.gate import softmax
from tidegate.scoring.runtime import CPU, Runtime

_POLL_POSTS = 512
_BATCH_TOKENS = 160  # Quicker for this model than Tidegate's own budget.


def build(folder: Path, texts: Sequence[str]) -> None:
    """Quantises DistilBERT, with `texts` to set its scales."""
    from transformers import AutoTokenizer

    from tidegate_train.graphs import write_graphs
    from tidegate_train.network import Network
    from tidegate_train.quantise import quantise

    folder.mkdir(parents=True, exist_ok=True)
    tokenizer, network = AutoTokenizer.from_pretrained(ENCODER), Network(ENCODER, None, MAX_TOKENS).eval()
    tokenizer.backend_tokenizer.save(str(folder / TOKENIZER))
    sample = tokenizer(list(texts[:160]), padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
    write_graphs(network, quantise(network, [(sample.input_ids, sample.attention_mask.bool())]), folder)
    checksums = {file.name: checksum(file) for file in folder.iterdir()}
    manifest = Manifest(name="peer", window_tokens=MAX_TOKENS, thresholds=Thresholds(alert=1), checksums=checksums)
    (folder / MANIFEST).write_text(manifest.model_dump_json())


def main(brokers: str, topic: str, threads: int, folder: Path) -> None:
    runtime = Runtime(Bundle(folder, Manifest.model_validate_json((folder / MANIFEST).read_bytes())), CPU)
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.enable_truncation(MAX_TOKENS)
    client = {"bootstrap.servers": brokers}
    consumer = Consumer(
        client | {"group.id": topic, "auto.offset.reset": "earliest", "enable.auto.offset.store": False}
    )
    consumer.subscribe([topic])
    producer = Producer(client | {"enable.idempotence": True, "compression.type": "lz4"})
    pool = ThreadPoolExecutor(threads)

    def label(batch: list[tuple[str, list[int]]]) -> None:
        ids = np.array([ids for _, ids in batch], np.int32)
        rows = softmax(runtime(ids, np.full(len(ids), ids.shape[1], np.int32))[:, : len(LABELS)]).tolist()
        for (post_id, _), row in zip(batch, rows, strict=True):
            event = {"post_id": post_id, "scores": dict(zip(LABELS, row, strict=True))}
            producer.produce(f"{topic}.labels", orjson.dumps(event), post_id)

    while True:
        if not (first := consumer.poll(1)):
            continue
        messages = [message for message in (first, *consumer.consume(_POLL_POSTS - 1, 0)) if not message.error()]
        posts = [orjson.loads(message.value() or b"") for message in messages]
        by_length: defaultdict[int, list[Any]] = defaultdict(list)
        for post, encoding in zip(posts, tokenizer.encode_batch_fast([post["text"] for post in posts]), strict=True):
            by_length[len(encoding)].append((post["id"], encoding.ids))
        sizes = {length: max(1, _BATCH_TOKENS // length) for length in by_length}
        batches = (
            alike[at : at + sizes[length]]
            for length, alike in by_length.items()
            for at in range(0, len(alike), sizes[length])
        )
        list(pool.map(label, batches))
        producer.flush()
        for message in {message.partition(): message for message in messages}.values():
            consumer.store_offsets(message)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4]))
