import shutil

import pytest
from review_files import opened_review, remember_read_outs, write_balls

from napari_pbnn.review import location


@pytest.fixture(scope="session")
def sampled(tmp_path_factory):
    """The cases a, b and c, and a cache that holds their final results."""
    root = tmp_path_factory.mktemp("sampled")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAPARI_PBNN_CACHE", str(root / "cache"))
        remember_read_outs(patch)
        opened_review(write_balls(root / "scans", a=0, b=1, c=2), store=root / "spare.sqlite")
    return root


@pytest.fixture(autouse=True)
def private(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_PBNN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(location, "data_folder", lambda: tmp_path / "user")
    remember_read_outs(monkeypatch)


@pytest.fixture
def fresh(sampled, tmp_path):
    """A folder of those cases, with an empty cache."""
    return shutil.copytree(sampled / "scans", tmp_path / "scans")


@pytest.fixture
def scans(sampled, fresh, tmp_path):
    """The same, with their results in the cache."""
    shutil.copytree(sampled / "cache", tmp_path / "cache")
    return fresh
