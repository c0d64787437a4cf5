"""A bundle's folder, which changes only once the new bundle is whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tidegate.errors import TidegateError
from tidegate.scoring.bundle import MANIFEST, Manifest, checksum


def check(output: Path) -> list[Path]:
    """Its files. Refuses a folder that holds anything but a bundle, since they will go."""
    old = list(output.iterdir()) if output.exists() else []
    listed: set[str] = set()
    with suppress(OSError, ValueError):
        listed = {MANIFEST, *Manifest.model_validate_json((output / MANIFEST).read_bytes()).checksums}
    if strays := sorted(file.name for file in old if file.name not in listed):
        raise TidegateError(f"{output} holds {strays[0]}, which is no part of a bundle. Choose another --output.")
    return old


@contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """Gives an empty folder to fill."""
    old = check(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as draft:
        yield Path(draft)
        output.mkdir(exist_ok=True)
        for file in old:
            file.unlink()
        for file in sorted(Path(draft).iterdir(), key=lambda file: file.name == MANIFEST):
            shutil.copyfile(file, output / file.name)


def checksums(folder: Path) -> dict[str, str]:
    return {file.name: checksum(file) for file in sorted(folder.iterdir()) if file.name != MANIFEST}
