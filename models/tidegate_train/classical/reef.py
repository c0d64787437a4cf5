"""Coral reef optimisation (Salcedo-Sanz et al. 2014) over masks that all keep the same number of features."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

_CELLS = 100
_FREE_TO_TAKEN = 0.4
_MATING, _CLONED, _AT_RISK = 0.9, 0.1, 0.1
_TRIES = 3
_LAST_DEATH_RATE = 0.1


class _Coral(NamedTuple):
    health: float
    mask: Mask


class Reef:
    def __init__(self, size: int, kept: int, health: Callable[[Mask], float], chance: np.random.Generator) -> None:
        self._size, self._kept, self._health, self._chance = size, kept, health, chance
        taken = chance.choice(_CELLS, round(_CELLS / (1 + _FREE_TO_TAKEN)), replace=False)
        self._cells = {int(cell): self._coral(np.zeros(size, bool)) for cell in taken}

    def grow(self, generations: int) -> Mask:
        """The healthiest mask. It is never the weaker of two, nor among the worst, so it is never lost."""
        for generation in range(generations):
            for larva in self._larvae():
                self._settle(larva)
            for coral in [self._cells[cell] for cell in self._ranked()[: round(_CLONED * len(self._cells))]]:
                self._settle(coral)
            for cell in self._ranked()[-round(_AT_RISK * len(self._cells)) :]:
                if self._chance.random() < _LAST_DEATH_RATE * (generation + 1) / generations:
                    del self._cells[cell]
        return self._cells[self._ranked()[0]].mask

    def _larvae(self) -> list[_Coral]:
        corals, chance = list(self._cells.values()), self._chance
        # By the lead over the weakest: the scores themselves are too close for a roulette to tell apart.
        lead = np.array([coral.health for coral in corals]) - min(coral.health for coral in corals) + 1e-9
        couples, masks = round(_MATING * len(corals) / 2), []
        for one, other in chance.choice(len(corals), (couples, 2), p=lead / lead.sum()):
            stretch = np.sort(chance.integers(self._size, size=3)).searchsorted(range(self._size))
            masks.append(np.where(stretch % 2, corals[one].mask, corals[other].mask))
        for at in chance.choice(len(corals), len(corals) - 2 * couples, replace=False):
            masks.append(corals[at].mask ^ (np.arange(self._size) == chance.integers(self._size)))
        return list(map(self._coral, masks))

    def _coral(self, mask: Mask) -> _Coral:
        """Features are dropped or added at random, to make up the number."""
        mask = np.argsort(np.argsort(-(mask + self._chance.random(self._size)))) < self._kept
        return _Coral(self._health(mask), mask)

    def _settle(self, larva: _Coral) -> None:
        for cell in self._chance.integers(_CELLS, size=_TRIES).tolist():
            if cell not in self._cells or self._cells[cell].health < larva.health:
                self._cells[cell] = larva
                return

    def _ranked(self) -> list[int]:
        return sorted(self._cells, key=lambda cell: -self._cells[cell].health)
