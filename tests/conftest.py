"""What every test shares: a private screen, private settings, and the real scans."""

import gc
import os
import shutil
import sys
import sysconfig
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from napari_pbnn.viewer.screen import start_virtual_screen

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

pytest_plugins = ["model_fixtures", "cohort_fixtures", "sample_server"]


def pytest_configure(config):
    # torch and napari are millions of objects, which Python's collector would walk again and again.
    gc.set_threshold(50_000, 20, 20)
    # Before collection, because napari and Qt read these when they are first imported.
    stack = ExitStack()
    config.add_cleanup(stack.close)
    environment = stack.enter_context(pytest.MonkeyPatch.context())
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    for name in ("CONFIG", "CACHE", "DATA", "STATE"):
        environment.setenv(f"XDG_{name}_HOME", str(home / name.lower()))
    environment.setenv("NAPARI_CONFIG", str(home / "napari.yaml"))
    environment.setenv("NAPARI_PBNN_CACHE", str(home / "cache" / "napari-pbnn"))
    environment.setenv("NAPARI_PBNN_DATA", str(home / "data" / "napari-pbnn"))
    environment.setenv("NAPARI_PBNN_CONFIG", str(home / "config" / "napari-pbnn"))
    # Most tests use miniature phantoms, and should not change whenever `default` is trained anew.
    # So they run the small model that release 0.1.0 shipped, unless they ask for `shipped`.
    environment.setenv("NAPARI_PBNN_MODELS", str(Path(__file__).parent / "promises/stored/models"))
    # dcmqi's programs lie in the environment, which need not be activated.
    environment.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    if workers := config.getoption("numprocesses", None):
        # With more threads than cores, torch's spin while they wait, and run ten times as long.
        environment.setenv("OMP_NUM_THREADS", str(max(os.cpu_count() // workers, 1)))
        # glibc would give each large array's pages back, and have them zeroed again for the next.
        environment.setenv("MALLOC_MMAP_THRESHOLD_", str(2**30))
        environment.setenv("MALLOC_TRIM_THRESHOLD_", str(2**30))
    if sys.platform == "linux" and shutil.which("Xvfb"):
        start_virtual_screen()  # even beside a display, whose mouse would reach the tests
    # napari's own settings models set this off as they are imported.
    config.addinivalue_line("filterwarnings", "ignore:`json_encoders` is deprecated")


def pytest_collection_finish():
    gc.freeze()  # What has been imported by now stays for good.


@pytest.fixture
def shipped(monkeypatch):
    """Let `default` be the model that the package ships."""
    monkeypatch.delenv("NAPARI_PBNN_MODELS")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans, with train/, calibration/, test/ and shifted/."""
    if not (REAL_DATA / "test").is_dir():
        pytest.skip("the real scans are not at ../shared/data, beside the checkout")
    return REAL_DATA


@pytest.fixture(scope="session")
def real_case(real_data):
    """BraTS2021_00000, read once. Tests must not change its arrays."""
    from napari_pbnn.io.reader import read_case

    return read_case(real_data / "test" / "BraTS2021_00000")


@pytest.fixture(scope="session", autouse=True)
def least_brain_ml():
    """Most tests use miniature heads, for speed. This lets them pass, and gives the real limit."""
    from napari_pbnn.checks import input_warnings

    with pytest.MonkeyPatch.context() as patch:
        real = input_warnings.LEAST_BRAIN_ML
        patch.setattr(input_warnings, "LEAST_BRAIN_ML", 0)
        patch.setattr("napari_pbnn.runs.left_out.RULE_BRAIN_ML", 0)
        yield real


@pytest.fixture
def life_size(least_brain_ml, monkeypatch):
    """Hold brains to the real limit again."""
    monkeypatch.setattr("napari_pbnn.checks.input_warnings.LEAST_BRAIN_ML", least_brain_ml)
    monkeypatch.setattr("napari_pbnn.runs.left_out.RULE_BRAIN_ML", least_brain_ml)
