import json
import shutil

import pytest

from tests.helpers import tidegate
from tidegate.errors import BundleError
from tidegate.scoring.bundle import DEFAULT, MANIFEST, Bundle

SHIPPED = {MANIFEST, *Bundle.open().manifest.checksums}


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(DEFAULT, tmp_path / "bundle")


def _edit(folder, **changes):
    (folder / MANIFEST).write_text(json.dumps(json.loads((folder / MANIFEST).read_bytes()) | changes))


def test_the_shipped_bundle_is_whole_and_under_30_mb():
    assert {file.name for file in Bundle.open().folder.iterdir()} == SHIPPED
    assert sum(file.stat().st_size for file in DEFAULT.iterdir()) < 30_000_000


@pytest.mark.parametrize("name", sorted(SHIPPED))
def test_a_damaged_or_missing_file_is_refused_by_name(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(BundleError, match=name):
        Bundle.open(copy)
    (copy / name).unlink()
    with pytest.raises(BundleError, match=name):
        Bundle.open(copy)


@pytest.mark.parametrize("version", ["format_version", "normaliser_version"])
def test_a_newer_bundle_is_refused_at_start(copy, version):
    _edit(copy, **{version: 99})
    done = tidegate("score", "--model", copy)
    assert (done.returncode, done.stderr) == (
        1,
        f"error: {copy} was made by a newer Tidegate. Upgrade to use it.\n",
    )


def test_the_id_follows_thresholds_and_not_notes(copy):
    _edit(copy, scores={"note": 1})
    assert Bundle.open(copy).id == Bundle.open().id
    _edit(copy, thresholds={"alert": 0.123})
    assert Bundle.open(copy).id != Bundle.open().id
