import numpy as np
import pytest

from evcolor_ros import InputError
from evcolor_ros.core.files.versioned import StoredFormat


def renamed(arrays, notes):
    return {"new": arrays["old"]}, notes


def doubled(arrays, notes):
    return {"new": 2 * arrays["new"]}, notes


FIRST = StoredFormat("evcolor example", version=1)
THIRD = StoredFormat("evcolor example", version=3, migrations={1: renamed, 2: doubled})


def test_an_old_file_passes_through_every_migration_and_stays_unchanged(tmp_path):
    path = tmp_path / "file"
    FIRST.save(path, {"old": np.array([1.0, 2.0])}, {"note": "kept"}, overwrite=False)
    before = path.read_bytes()
    arrays, notes = THIRD.load(path)
    assert arrays["new"].tolist() == [2.0, 4.0]
    assert notes["note"] == "kept"
    assert path.read_bytes() == before


def test_a_file_from_a_later_release_is_refused(tmp_path):
    THIRD.save(tmp_path / "file", {"new": np.zeros(1)}, {}, overwrite=False)
    with pytest.raises(InputError, match=r"version 3.*Upgrade"):
        FIRST.load(tmp_path / "file")
