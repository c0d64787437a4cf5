"""Files that hold posts' text."""

import os
from pathlib import Path
from typing import TextIO


def open_private(path: Path) -> TextIO:
    """For writing. Only its owner may read a new one."""
    return open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600))
