"""Files that hold posts' text."""

import os
from pathlib import Path
from typing import TextIO


def open_private(path: Path) -> TextIO:
    """For writing. Only its owner may read it."""
    if path.is_file():
        path.chmod(0o600)
    return open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600))
