"""HateXplain's rationales as chats to fine-tune on, each asked exactly as `tidegate explain` asks."""

from pathlib import Path

from tidegate.explain import capitals
from tidegate.files.private import open_private
from tidegate.files.writers import json_lines
from tidegate_train import corpora


def export(data: Path, folder: Path) -> dict[Path, int]:
    """Returns the number of chats in each file. A text that is in two splits is left out of the earlier."""
    examples, written = corpora.load("hatexplain", data), {}
    folder.mkdir(parents=True, exist_ok=True)
    for split, later in {"train": ("validation", "test"), "validation": ("test",)}.items():
        held_out = {example.text.lower() for example in examples if example.split in later}
        chats = [
            {"messages": [*capitals.question(text), {"role": "assistant", "content": capitals.answer(text, spans)}]}
            for example in examples
            if example.split == split and example.gold != "normal" and (spans := example.rationale)
            if (text := example.text).lower() not in held_out
        ]
        with open_private(path := folder / f"{split}.jsonl") as file:
            file.buffer.write(json_lines(chats))
        written[path] = len(chats)
    return written
