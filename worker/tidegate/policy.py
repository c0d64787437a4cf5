"""The operator's choices that change a verdict. Their hash is in every event."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import orjson

from tidegate.events import Label, Target
from tidegate.settings import ModelSettings


@dataclass(frozen=True)
class Policy:
    alert_threshold: float
    gate: bool
    offensive_threshold: float | None = None
    target_thresholds: Mapping[Target, float] = field(default_factory=dict)
    trusted_authors: frozenset[str] = frozenset()

    @classmethod
    def of(cls, settings: ModelSettings, bundle_threshold: float, has_gate: bool, device: str) -> "Policy":
        return cls(
            settings.alert_threshold or bundle_threshold,
            has_gate and (device == "cpu" if settings.gate is None else settings.gate),
            settings.offensive_threshold,
            settings.target_thresholds or {},
            frozenset(settings.trusted_authors or ()),
        )

    @cached_property
    def id(self) -> str:
        """A rule that is not used is no part of it."""
        rules = {
            "offensive_threshold": self.offensive_threshold,
            "target_thresholds": self.target_thresholds,
            "trusted_authors": sorted(self.trusted_authors),
        }
        used = {"alert_threshold": self.alert_threshold, "gate": self.gate}
        used |= {name: rule for name, rule in rules.items() if rule}  # type: ignore[misc]
        return hashlib.sha256(orjson.dumps(used, option=orjson.OPT_SORT_KEYS)).hexdigest()[:8]

    @cached_property
    def lowest_threshold(self) -> float:
        """No hate score below this alerts, whatever its target."""
        return min([self.alert_threshold, *self.target_thresholds.values()])

    def alerts_for_hate(self, scores: Mapping[Label, float], targets: Iterable[Target]) -> bool:
        """Of several targets, the one with the lowest threshold decides."""
        bars = (self.target_thresholds.get(target, self.alert_threshold) for target in targets)
        return scores["hate"] >= min(bars, default=self.alert_threshold)

    def alerts_for_offence(self, scores: Mapping[Label, float]) -> bool:
        return self.offensive_threshold is not None and round(1 - scores["normal"], 4) >= self.offensive_threshold
