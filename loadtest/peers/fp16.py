"""The GPU's peer: Transformers' BERT with the shipped model's shape. Its weights do not change its speed."""

from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
from transformers import BertConfig, BertForSequenceClassification, PreTrainedTokenizerFast, pipeline

from tidegate.events import LABELS
from tidegate.files.writers import json_lines
from tidegate.scoring.bundle import TOKENIZER, Bundle
from tidegate.scoring.runtime import CUDA, graph_of

Work = Callable[[Sequence[str]], bytes]

_BATCH = 512


def tuned(device: str) -> Work:
    """Batches are sorted by length and copied from pinned memory, and their results are fetched at the end."""
    model, tokenizer = _load(device)

    @torch.inference_mode()
    def work(texts: Sequence[str]) -> bytes:
        texts, results = sorted(texts, key=len), []
        for at in range(0, len(texts), _BATCH):
            tokens = tokenizer(texts[at : at + _BATCH], padding=True, truncation=True, return_tensors="pt")
            pinned = {name: each.pin_memory() if device == "cuda" else each for name, each in tokens.items()}
            given = {name: each.to(device, non_blocking=True) for name, each in pinned.items()}
            results.append(model(**given).logits.softmax(-1))
        return json_lines({"post_id": "1", "scores": scores} for scores in torch.cat(results).tolist())

    return work


def piped(device: str) -> Work:
    model, tokenizer = _load(device)
    classify: Any = pipeline("text-classification", model, tokenizer=tokenizer, device=device)
    return lambda texts: json_lines(classify(list(texts), batch_size=_BATCH, truncation=True))


def _load(device: str) -> tuple[Any, Any]:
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
    file, window = str(bundle.folder / TOKENIZER), bundle.manifest.window_tokens
    return model, PreTrainedTokenizerFast(tokenizer_file=file, pad_token="[PAD]", model_max_length=window)
