"""Which records `--from`, `--to` and `--shard` name."""

import logging
import re
import time
from dataclasses import dataclass

from tidegate import times
from tidegate.errors import TidegateError
from tidegate.stream.ranges import TopicReader

log = logging.getLogger(__name__)

_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class _Bound:
    time_s: float | None = None
    offset: int | None = None
    by_partition: dict[int, int] | None = None

    @classmethod
    def parse(cls, flag: str, text: str | None) -> "_Bound":
        text = (text or "").strip()
        if not text:
            return cls()
        if text.isdecimal():
            return cls(offset=int(text))
        if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text):
            return cls(time.time() - float(ago[1]) * _UNITS[ago[2]])
        if re.fullmatch(r"\d+=\d+(, ?\d+=\d+)*", text):
            return cls(by_partition={int(at): int(offset) for at, offset in re.findall(r"(\d+)=(\d+)", text)})
        if re.match(r"\d{4}-", text) and (time_s := times.parse(text)) is not None:
            return cls(time_s)
        raise TidegateError(
            f"{flag} takes an age like 7d or 90m, a time like 2027-01-02 or 2027-01-02T09:30+01:00, an offset like "
            "1200, or offsets by partition like 0=1200,1=900."
        )

    def offsets(self, reader: TopicReader, held: dict[int, range]) -> dict[int, int]:
        if self.time_s is not None:
            return reader.offsets_at(self.time_s)
        if unknown := (self.by_partition or {}).keys() - held.keys():
            raise TidegateError(f"The topic has no partition {min(unknown)}.")
        return self.by_partition or ({} if self.offset is None else dict.fromkeys(held, self.offset))


class Span:
    """From a start up to, and without, an end."""

    def __init__(self, start: str | None, end: str | None, shard: str | None = None) -> None:
        self.described = {"from": start, "to": end, "shard": shard}
        self._start, self._end = _Bound.parse("--from", start), _Bound.parse("--to", end)
        match = re.fullmatch(r"(\d+)/(\d+)", shard or "0/1")
        if not match or int(match[1]) >= int(match[2]):
            raise TidegateError("--shard takes I/N, where I counts from 0 and is less than N.")
        self._shard, self._shards = int(match[1]), int(match[2])
        for first, last in ((self._start.time_s, self._end.time_s), (self._start.offset, self._end.offset)):
            if first is not None and last is not None and first >= last:
                raise TidegateError("--from must come before --to.")

    def resolve(self, reader: TopicReader) -> dict[int, range]:
        """Fixes the end as it is now. Where partitions are named, only those are read."""
        held = reader.whole()
        starts, ends = self._start.offsets(reader, held), self._end.offsets(reader, held)
        if self._start.offset and all(self._start.offset > offsets.stop for offsets in held.values()):
            raise TidegateError(f"No partition has offset {self._start.offset}. A date is written like 2027-01-02.")
        named = (self._start.by_partition or {}) | (self._end.by_partition or {})
        ranges, cut = {}, []
        for at, offsets in held.items():
            if at % self._shards == self._shard and at in (named or held):
                start = starts.get(at, 0)
                ranges[at] = range(max(start, offsets.start), min(ends.get(at, offsets.stop), offsets.stop))
                # Where the oldest record left is in the range, those before it may have been too.
                if start < offsets.start or (self._start.time_s is not None and start == offsets.start > 0):
                    cut.append(f"{at} at offset {offsets.start}")
        if cut:
            log.warning("Retention has cut the start of the range. What is left begins: partition %s.", ", ".join(cut))
        return ranges
