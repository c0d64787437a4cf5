"""Costs with no broker: each step before the model, and hostile text."""

import json
import time
from collections.abc import Callable, Sequence

from tidegate.events import MAX_POST_CHARS
from tidegate.scoring.bundle import Bundle
from tidegate.scoring.reader import Reader
from tidegate.settings import SourceSettings
from tidegate.sources import decode_record, texts_of

_HOSTILE = {
    "one word": "ab",
    "one letter": "a",
    "spaced letters": "a b ",
    "digits and symbols": "a1$e3!",
    "distinct disguised words": "h{}a$e ",
    "asterisks": "s**t a*",
    "one hashtag": "#" + "thequickbrownfox" * MAX_POST_CHARS,
    "hashtags": "#goodday{}",
    "handles": "@a.b-",
    "stacked marks": "\u0301\u0308a\u0300",
    "joined emoji": "👩\u200d",
    "flags": "🇫",
    "mixed scripts": "aаbб",
    "mixed languages": "the old house que está muy lejos ",
    "entities": "&#1&a",
}
_HTML = {"open tags": "<a ", "line breaks": "<br>"}


def _seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def steps(texts: Sequence[str]) -> str:
    """One pass, so that no cache has seen the posts."""
    reader, settings = Reader(Bundle.open()), SourceSettings()
    reader.read(["Load the tables: #warmingup 😀 hоuse h**se"])
    records = [json.dumps({"id": number, "text": text}).encode() for number, text in enumerate(texts)]
    plain: list[str] = []
    costs = {
        "decode": _seconds(lambda: [decode_record(None, record, settings) for record in records]),
        "normalise": _seconds(lambda: plain.extend(map(reader.normaliser, texts))),
        "language": _seconds(lambda: [reader.language_check(text) for text in plain]),
    }
    rows = (
        f"| {step} | {1e6 * cost / len(texts):.1f} |" for step, cost in (costs | {"all": sum(costs.values())}).items()
    )
    return "\n".join(["| step | µs a post |", "|---|--:|", *rows])


def hostile() -> str:
    def cost(unit: str, chars: int, source: SourceSettings) -> float:
        text = "".join(unit.format(number) for number in range(chars // len(unit) + 1))[:chars]
        status = {"id": 1, "visibility": "public", "content": text}
        record = json.dumps({"id": 1, "text": text, "event": "update", "object": status}).encode()
        return _seconds(lambda: reader.read(texts_of([decode_record(None, record, source)])))

    reader = Reader(Bundle.open())
    lines = [f"| text | ms at {MAX_POST_CHARS:,} characters | × a tenth of that |", "|---|--:|--:|"]
    for name, unit in (_HOSTILE | _HTML).items():
        source = SourceSettings(source="mastodon" if name in _HTML else "plain")
        _, small, large = (cost(unit, chars, source) for chars in (100, MAX_POST_CHARS // 10, MAX_POST_CHARS))
        lines.append(f"| {name} | {1000 * large:.0f} | {large / small:.1f} |")
    return "\n".join(lines)
