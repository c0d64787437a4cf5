"""How far a replay has got. It is saved only after its output is safe, and is gone when the replay is done."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

from tidegate.errors import TidegateError
from tidegate.files.private import open_private
from tidegate.replay.comparison import Comparison
from tidegate.replay.sinks import beside


class Checkpoint(BaseModel):
    job: dict[str, Any]
    """All that decides the output."""
    left: dict[int, tuple[int, int]]
    """By partition, the next offset and the end."""
    output_bytes: int = 0
    tally: Counter[str] = Field(default_factory=Counter)
    comparison: Comparison = Field(default_factory=Comparison)

    @property
    def ranges(self) -> dict[int, range]:
        return {partition: range(*offsets) for partition, offsets in self.left.items()}

    @classmethod
    def load(cls, path: Path, job: dict[str, Any]) -> Self:
        try:
            saved = cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise TidegateError(f"{path} is damaged. Start again, with --overwrite.") from None
        if changed := [name for name in job if job[name] != saved.job.get(name)]:
            raise TidegateError(
                f"{path} is of an unfinished replay with another {changed[0]} ({saved.job.get(changed[0])}). "
                "Run that one again to finish it, or start anew with --overwrite."
            )
        return saved

    def save(self, path: Path) -> None:
        with open_private(draft := beside(path, ".new")) as file:
            file.write(self.model_dump_json())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
