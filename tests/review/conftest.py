import shutil

import pytest
from review_files import opened_review, write_balls

from napari_pbnn.review import location
from napari_pbnn.uncertainty import novelty

DESCRIBED = {}


@pytest.fixture(scope="session")
def sampled(tmp_path_factory):
    """The cases a, b and c, and a cache that holds their final results."""
    root = tmp_path_factory.mktemp("sampled")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAPARI_PBNN_CACHE", str(root / "cache"))
        opened_review(write_balls(root / "scans", a=0, b=1, c=2), store=root / "spare.sqlite")
    return root


@pytest.fixture(autouse=True)
def describe_once(monkeypatch):
    """Describing the same few scans again and again would take a quarter of these tests' time."""

    def remembered(case, describe=novelty.describe):
        if case.fingerprint not in DESCRIBED:
            DESCRIBED[case.fingerprint] = describe(case)
        return DESCRIBED[case.fingerprint]

    monkeypatch.setattr(novelty, "describe", remembered)


@pytest.fixture(autouse=True)
def private(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_PBNN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(location, "data_folder", lambda: tmp_path / "user")


@pytest.fixture
def fresh(sampled, tmp_path):
    """A folder of those cases, with an empty cache."""
    return shutil.copytree(sampled / "scans", tmp_path / "scans")


@pytest.fixture
def scans(sampled, fresh, tmp_path):
    """The same, with their results in the cache."""
    shutil.copytree(sampled / "cache", tmp_path / "cache")
    return fresh
