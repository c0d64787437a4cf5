"""The operator's choices that change a verdict. Their hash is in every event."""

import hashlib
from dataclasses import asdict, dataclass
from functools import cached_property

import orjson


@dataclass(frozen=True)
class Policy:
    alert_threshold: float
    gate: bool

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(orjson.dumps(asdict(self), option=orjson.OPT_SORT_KEYS)).hexdigest()[:8]
