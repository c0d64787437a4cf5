import shutil

import pytest

from tests.stream.conftest import apache, kafka, streams  # noqa: F401
from tests.web.served import serving
from tidegate.scoring.bundle import DEFAULT, Bundle


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """With the shipped model, and one named `lenient` that never alerts."""
    folder = shutil.copytree(DEFAULT, tmp_path_factory.mktemp("models") / "lenient")
    manifest = Bundle.open().manifest
    changes = {"name": "lenient", "scores": {}, "thresholds": manifest.thresholds.model_copy(update={"alert": 1})}
    Bundle.write(folder, manifest.model_copy(update=changes))
    (folder / "notes.txt").write_text("no part of the bundle")
    with serving("--other-models", folder) as client:
        yield client
