"""For a GPU's owner: each runtime's scores against the CPU's, and its speed beside Hugging Face fp16."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, get_args

import numpy as np

from loadtest.posts import distinct
from tidegate import Moderator, emit
from tidegate.errors import DeviceError
from tidegate.events import LABELS
from tidegate.files.writers import json_lines
from tidegate.post import Post
from tidegate.scoring.bundle import TOKENIZER, Bundle
from tidegate.scoring.runtime import CUDA, graph_of
from tidegate.settings import GpuRuntime, ModelSettings

_CHECKED = 2_000
_PEER_BATCH = 512
_PEER = "Hugging Face"


def run(texts: Sequence[str], count: int, processes: int, device: str) -> Iterator[str]:
    """With `device` cpu it shows only that the command works."""
    yield "| runtime | gate | processes | posts/s | × Hugging Face | same label as the CPU | largest gap in a score |"
    yield "|---|---|--:|--:|--:|--:|--:|"
    posts, wanted = list(distinct(texts, count)), _scores(Moderator.load(device="cpu", gate=False), texts)
    peers = {width: _rate(_PEER, device, False, posts, width) for width in sorted({1, processes})}
    yield from (f"| {_PEER} | no | {width} | {rate:,.0f} | 1.00 | | |" for width, rate in peers.items())
    for runtime in get_args(GpuRuntime) if device == "cuda" else ["torch"]:
        try:
            found = _scores(_moderator(runtime, device, False), texts)
        except DeviceError as error:
            yield f"| {runtime}: {error} | | | | | | |"
            continue
        agreement = f"{np.mean(found.argmax(1) == wanted.argmax(1)):.2%} | {np.abs(found - wanted).max():.3f}"
        for gate, width in [(False, width) for width in peers] + [(True, processes)]:
            rate = _rate(runtime, device, gate, posts, width)
            speed = f"{'yes' if gate else 'no'} | {width} | {rate:,.0f} | {rate / peers[width]:.2f}"
            yield f"| {runtime} | {speed} | {'|' if gate else agreement} |"


def _scores(moderator: Moderator, texts: Sequence[str]) -> Any:
    verdicts = moderator.moderate(texts[:_CHECKED])
    return np.array([list(each.scores.values()) if each.scores else [1, 0, 0] for each in verdicts])


def _moderator(runtime: str, device: str, gate: bool) -> Moderator:
    if device == "cuda":
        return Moderator.load(device=device, runtime=runtime, gate=gate)
    from tidegate.scoring.torch_runtime import TorchRuntime

    return Moderator(bundle := Bundle.open(), TorchRuntime(bundle, device, 1_024), ModelSettings(gate=gate, threads=1))


def _rate(runtime: str, device: str, gate: bool, posts: Sequence[str], processes: int) -> float:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        ready = manager.Barrier(processes)
        shares = [pool.submit(_share, runtime, device, gate, posts[at::processes], ready) for at in range(processes)]
        starts, ends = zip(*(share.result() for share in shares), strict=True)
    return float(len(posts) / (max(ends) - min(starts)))


def _share(runtime: str, device: str, gate: bool, texts: Sequence[str], ready: Any) -> tuple[float, float]:
    try:
        work = _hugging_face(device) if runtime == _PEER else _events(_moderator(runtime, device, gate))
        work([f"Warming up {'again ' * (at % 60)}" for at in range(min(len(texts), 2 * _PEER_BATCH))])
    except Exception:
        ready.abort()
        raise
    ready.wait()
    started = time.time()
    work(texts)
    return started, time.time()


def _events(moderator: Moderator) -> Callable[[Sequence[str]], bytes]:
    def work(texts: Sequence[str]) -> bytes:
        at, judged = emit.now(), zip(texts, moderator.moderate(texts), strict=True)
        return json_lines(
            emit.label(Post("1", {"text": text}), verdict, moderator.model, moderator.policy, None, at)
            for text, verdict in judged
        )

    return work


def _hugging_face(device: str) -> Callable[[Sequence[str]], bytes]:
    """Transformers' BERT with the bundle's shape, in batches sorted by length. Its weights do not change its speed."""
    import onnx
    import torch
    from transformers import BertConfig, BertForSequenceClassification, PreTrainedTokenizerFast

    bundle = Bundle.open()
    graph = onnx.load(graph_of(bundle, CUDA), load_external_data=False).graph
    shapes = {each.name: each.dims for each in graph.initializer}
    heads = [each.i for node in graph.node for each in node.attribute if each.name == "num_heads"]
    (words, width), inner, attended = shapes["words"], shapes["0.up.weight"][1], shapes["0.mix.weight"][0]
    model = BertForSequenceClassification(
        BertConfig(
            vocab_size=words,
            hidden_size=width,
            num_hidden_layers=len(heads),
            num_attention_heads=heads[0] * width // attended,
            intermediate_size=inner,
            id2label=dict(enumerate(map(str, LABELS))),
        )
    )
    for layer in model.bert.encoder.layer:
        attention: Any = layer.attention
        attention.output.dense = torch.nn.Linear(attended, width)
        for name in ("query", "key", "value"):
            setattr(attention.self, name, torch.nn.Linear(width, attended))
    model.to(device, torch.float16 if device == "cuda" else torch.float32).eval()
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(bundle.folder / TOKENIZER), pad_token="[PAD]")

    @torch.inference_mode()
    def work(texts: Sequence[str]) -> bytes:
        texts, results = sorted(texts, key=len), []
        for at in range(0, len(texts), _PEER_BATCH):
            options = {"padding": True, "truncation": True, "max_length": bundle.manifest.window_tokens}
            tokens = tokenizer(texts[at : at + _PEER_BATCH], **options, return_tensors="pt").to(device)
            results.append(model(**tokens).logits.softmax(-1))
        return json_lines({"post_id": "1", "scores": scores} for scores in torch.cat(results).tolist())

    return work
