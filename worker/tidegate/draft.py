"""A text under rewriting. Rules are written once and run either plainly or with offsets traced."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import regex

Pattern = re.Pattern[str] | regex.Pattern[str]


class Draft:
    def __init__(self, text: str) -> None:
        self.text = text

    def rewrite(self, pattern: Pattern, replace: Callable[[Any], str]) -> None:
        self.text = pattern.sub(replace, self.text)

    def translate(self, table: Mapping[int, str]) -> None:
        self.text = self.text.translate(table)

    def lower(self) -> None:
        """Only U+0130 grows when lowered, so offsets hold once Latin letters are folded to ASCII."""
        self.text = self.text.lower()


class TracedDraft(Draft):
    """Also keeps, for each character, the range of the original text that it came from."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._origins = [(index, index + 1) for index in range(len(text))]

    def original_range(self, start: int, end: int) -> tuple[int, int]:
        return self._origins[start][0], self._origins[end - 1][1]

    def rewrite(self, pattern: Pattern, replace: Callable[[Any], str]) -> None:
        origins: list[tuple[int, int]] = []
        done = 0

        def traced(match: Any) -> str:
            nonlocal done
            new = replace(match)
            if new != match[0]:
                origins.extend(self._origins[done : match.start()])
                origins.extend([self.original_range(*match.span())] * len(new))
                done = match.end()
            return new

        super().rewrite(pattern, traced)
        self._origins = origins + self._origins[done:]

    def translate(self, table: Mapping[int, str]) -> None:
        pairs = zip(self.text, self._origins, strict=True)
        self._origins = [origin for char, origin in pairs for _ in table[ord(char)]]
        super().translate(table)
