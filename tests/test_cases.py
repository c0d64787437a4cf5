"""Records in each source's wire shape, through the shipped model, with their right results."""

import json

import pytest

from tests.helpers import ROOT, json_lines
from tidegate import emit
from tidegate.errors import RecordError
from tidegate.events import LabelEvent
from tidegate.settings import SourceSettings
from tidegate.sources import Skip, conclude, decode_record, texts_of

CASES = [
    pytest.param(file.stem, case, id=f"{file.stem}: {case['why']}")
    for file in sorted((ROOT / "tests" / "cases").glob("*.jsonl"))
    for case in json_lines(file.read_text("utf-8"))
]


@pytest.mark.parametrize(("source", "case"), CASES)
def test_case(moderator, source, case):
    value = None if case["value"] is None else json.dumps(case["value"]).encode()
    decoded = decode_record(b"1", value, SourceSettings(source=source))
    (ending,) = conclude([decoded], moderator.moderate(texts_of([decoded])))
    if isinstance(case["expect"], str):
        assert isinstance(ending, {"skip": Skip, "dead": RecordError}[case["expect"]])
    else:
        event = emit.label(decoded, ending, moderator.model, moderator.policy, None, emit.now())
        LabelEvent.model_validate(event, extra="forbid")
        assert {name: event[name] for name in case["expect"]} == case["expect"]
