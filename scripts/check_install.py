"""Install the working tree as a user would, into clean environments, and try each.

    python scripts/check_install.py                  every check
    python scripts/check_install.py wheel pyside6    only these
    python scripts/check_install.py lowest --tests tests/cli
    python scripts/check_install.py git --tests tests/examples

Run it in the development environment. It needs git, the package index and, on Linux, Xvfb and
15 GB in uv's cache, most of it for two versions of CUDA. `uv cache clean` frees that.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
import zipfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from windows import make_folder

from napari_pbnn.viewer.screen import start_virtual_screen

PROJECT = Path(__file__).resolve().parents[1]
TIMEOUT_S = 1800
VIEWER_TESTS = (
    "tests/viewer/test_dock.py",
    "tests/viewer/test_jobs.py",
    "tests/viewer/opening",
)
TUTORIALS = (
    "tests/examples/test_radiologist_tutorial.py",
    "tests/examples/test_pages.py::test_the_examples_run[tutorial-researcher.md]",
)
LOWEST_TESTS = (
    "tests/data",
    "tests/io",
    "tests/checks",
    "tests/cli/test_agreement.py",
    "tests/viewer/errors",
)
# Old libraries beside new ones warn of each other. The ordinary test run allows no warning.
QUIET = ("-Wignore::DeprecationWarning", "-Wignore::FutureWarning")

WRITE_PHANTOM = """
import nibabel, numpy, napari_pbnn
case = napari_pbnn.phantom()
for role, image in {**case.sequences, "seg": case.truth.astype("uint8")}.items():
    nibabel.save(nibabel.Nifti1Image(image.T, numpy.diag([-1, -1, 1, 1.0])), f"phantom_{role}.nii")
"""


class Failure(Exception):
    """What a check found."""


def run(*command: str | Path, cwd: Path, status: int = 0) -> str:
    """All that a command prints."""
    words = " ".join(map(str, command))
    try:
        ran = subprocess.run(
            command,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_S,
        )
    except subprocess.TimeoutExpired as error:
        raise Failure(f"{words} did not end within {TIMEOUT_S} s.") from error
    if ran.returncode != status:
        raise Failure(f"{words} ended with status {ran.returncode}:\n{ran.stdout}")
    return ran.stdout


def expect(true: object, fault: str) -> None:
    if not true:
        raise Failure(fault)


class Installation:
    """A copy of the project, what is built from it, and one environment at a time."""

    def __init__(self, folder: Path, python: str | None, tests: Sequence[str]) -> None:
        self.folder, self.python, self.tests = folder, python, tests
        self.environment, self.work = folder / "env", folder / "work"
        self.programs = self.environment / ("Scripts" if os.name == "nt" else "bin")

    @cached_property
    def source(self) -> Path:
        """A repository of what `git add --all` would commit."""
        source = self.folder / "source"
        listed = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=PROJECT)
        for name in listed.split("\0"):
            if (PROJECT / name).is_file():
                (source / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(PROJECT / name, source / name, follow_symlinks=False)
        git = ("git", "-c", "user.name=check", "-c", "user.email=", "-c", "commit.gpgsign=false")
        for command in (["init"], ["add", "--force", "."], ["commit", "--no-verify", "-m", "Copy"]):
            run(*git, *command, cwd=source)
        return source

    @cached_property
    def project(self) -> dict:
        text = (self.source / "pyproject.toml").read_text(encoding="utf-8")
        return tomllib.loads(text)["project"]

    @cached_property
    def built(self) -> Path:
        self.uv("build", "--sdist", "--wheel", "--out-dir", "dist", self.source)
        return self.folder / "dist"

    @property
    def wheel(self) -> str:
        return next(self.built.glob("*.whl")).as_uri()

    @cached_property
    def without_network(self) -> tuple[str, ...]:
        """What to put before a command, so that it has no network at all."""
        for flags in (["--net"], ["--net", "--map-root-user"]):
            trial = ["unshare", *flags, "true"]
            if (
                shutil.which("unshare")
                and not subprocess.run(trial, capture_output=True).returncode
            ):
                return ("unshare", *flags)
        print("  `unshare --net` does not work here, so the network stays within reach.")
        return ()

    def uv(self, *arguments: str | Path) -> str:
        return run(sys.executable, "-m", "uv", *arguments, cwd=self.folder)

    def start(self, *requirements: str, python: str | None = None) -> None:
        """Make a clean environment with these in it, and an empty folder to work in."""
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir()
        python = self.python or python or sys.executable
        self.uv("venv", "--clear", "--no-project", "--python", python, self.environment)
        self.add(*requirements)

    def add(self, *requirements: str) -> None:
        self.uv("pip", "install", "--python", self.environment, *requirements)

    def offline(self, program: str, *arguments: str | Path, status: int = 0) -> str:
        command = (*self.without_network, self.programs / program, *arguments)
        return run(*command, cwd=self.work, status=status)

    def run_tests(self, usual: Sequence[str], *options: str, real_scans: bool = False) -> None:
        """Run tests on the installed package. Their servers need the loopback interface.

        The copy has no real scans beside it, so its tests take phantoms.
        """
        if not (tests := self.tests or usual):
            return
        self.add(*self.project["optional-dependencies"]["test"])
        pytest = (self.programs / "python", "-m", "pytest", "-q", "--tb=short", "-m", "", *options)
        printed = run(*pytest, *tests, cwd=PROJECT if real_scans else self.source)
        print(f"  tests: {printed.splitlines()[-1]}")

    @cached_property
    def phantom(self) -> Path:
        (folder := self.folder / "phantom").mkdir()
        run(sys.executable, "-c", WRITE_PHANTOM, cwd=folder)
        return folder


def predict(install: Installation) -> None:
    install.offline("napari-pbnn", "predict", install.phantom, "--out", "results", "--samples", "4")
    summary = json.loads((install.work / "results/phantom/summary.json").read_bytes())
    dice = summary["metrics"]["dice"]
    print(f"  predict: Dice {dice:.4f}, {summary['volume_ml']} mL")
    expect(dice > 0.8, "The phantom's tumour was not found.")


def view(install: Installation) -> None:
    """Sample in the viewer, and have napari load every part of the plugin."""
    import numpy as np
    from matplotlib.image import imread

    options = ("--samples", "4", "--screenshot", "window.png")
    printed = install.offline("napari-pbnn", "view", install.phantom, *options)
    expect("Traceback" not in printed and "Dice" in printed, f"The viewer printed:\n{printed}")
    picture = imread(install.work / "window.png")[..., :3]
    # napari's themes are tinted, so only a scan gives a large area of pure grey.
    grey = ((np.ptp(picture, axis=-1) == 0) & (abs(picture[..., 0] - 0.5) < 0.4)).mean()
    print(f"  view: scans cover {grey:.0%} of the window")
    expect(grey > 0.03, "The window shows no scan.")
    manifest = next(install.environment.glob("**/site-packages/napari_pbnn/napari.yaml"))
    for arguments in (["napari-pbnn"], ["--imports", manifest]):
        printed = install.offline("npe2", "validate", *arguments)
        expect("valid!" in printed and "Invalid" not in printed, printed)


def has_the_wheels_files(install: Installation) -> None:
    packages = next(install.environment.glob("**/site-packages"))
    with zipfile.ZipFile(next(install.built.glob("*.whl"))) as wheel:
        for name in wheel.namelist():
            if not name.endswith("/RECORD"):  # An installer adds to this one.
                file = packages / name
                expect(file.is_file() and file.read_bytes() == wheel.read(name), f"{name} differs.")


def check_wheel(install: Installation) -> None:
    """The wheel with every extra predicts offline, and runs both tutorials."""
    install.start(f"napari-pbnn[all] @ {install.wheel}")
    report = json.loads(install.offline("napari-pbnn", "info", "--json"))
    shipped = {file.stem for file in install.source.glob("src/*/models/weights/*.safetensors")}
    expect(set(report["models"]) == shipped, f"It has the models {report['models']}.")
    predict(install)
    install.run_tests(TUTORIALS, real_scans=True)


def check_sdist(install: Installation) -> None:
    """The sdist without extras predicts, says what it lacks, and views once it has that."""
    install.start(f"napari-pbnn @ {next(install.built.glob('*.tar.gz')).as_uri()}")
    has_the_wheels_files(install)
    predict(install)
    cluster = ("predict", install.phantom, "--out", "more", "--cluster", "tcp://127.0.0.1:8786")
    for arguments, cure in ((cluster, "distributed"), (["view"], "napari[pyqt6]")):
        printed = install.offline("napari-pbnn", *arguments, status=2)
        expect("pip install" in printed and cure in printed, f"It names no cure:\n{printed}")
    install.add("napari[pyqt6]")
    view(install)
    install.run_tests(())


def check_git(install: Installation) -> None:
    """A git URL installs the very files of the wheel, and predicts offline."""
    install.start(f"napari-pbnn[all] @ git+{install.source.as_uri()}")
    has_the_wheels_files(install)
    predict(install)
    install.run_tests((), real_scans=True)


def check_pyside6(install: Installation) -> None:
    """With PySide6 as the only Qt binding, the viewer runs and passes its tests."""
    install.start(f"napari-pbnn[pyside6] @ {install.wheel}")
    installed = install.uv("pip", "freeze", "--python", install.environment)
    expect("pyqt" not in installed.lower(), f"PyQt came with it:\n{installed}")
    view(install)
    install.run_tests(VIEWER_TESTS)


def check_lowest(install: Installation) -> None:
    """The lowest declared Python and packages do the main job, and pass tests."""
    declared = [install.project["dependencies"], *install.project["optional-dependencies"].values()]
    pins = [
        f"{requirement.name}=={bound.version}"
        for group in declared
        for requirement in map(Requirement, group)
        for bound in requirement.specifier
        if bound.operator == ">="
    ]
    python = install.project["requires-python"].removeprefix(">=")
    if sys.version.startswith(f"{python}."):
        python = sys.executable
    install.start(f"napari-pbnn[all] @ {install.wheel}", *pins, python=python)
    predict(install)
    view(install)
    install.run_tests((*LOWEST_TESTS, *VIEWER_TESTS), *QUIET)


def check_windows(install: Installation) -> None:
    """All that the offline folder needs exists as wheels for Windows, and none of it is CUDA."""
    wheel = next(install.built.glob("*.whl"))
    for qt in make_folder.BINDINGS:
        pins = make_folder.resolve(wheel, make_folder.PYTHON, qt)
        print(f"  {qt}: {len(pins)} wheels")
        expect(not [pin for pin in pins if pin.startswith(("nvidia", "cuda"))], f"CUDA in {pins}")


CHECKS = {
    check.__name__.removeprefix("check_"): check
    for check in (check_wheel, check_sdist, check_git, check_pyside6, check_lowest, check_windows)
}


def isolate(folder: Path) -> None:
    """Keep the user's settings out of the checks, and all but their downloads inside `folder`."""
    make_folder.follow_pip()
    for name in (
        "PYTHONPATH",
        "PYTHONDONTWRITEBYTECODE",
        "VIRTUAL_ENV",
        "QT_API",
        "NAPARI_PBNN_MODELS",
    ):
        os.environ.pop(name, None)
    downloads = run(sys.executable, "-m", "uv", "cache", "dir", cwd=Path.cwd()).strip()
    os.environ["UV_CACHE_DIR"] = str(Path(downloads).absolute())
    os.environ.setdefault("UV_HTTP_TIMEOUT", "300")
    os.environ.setdefault("UV_HTTP_RETRIES", "6")
    (folder / "tmp").mkdir()
    places = {
        "NAPARI_CONFIG": "napari.yaml",
        "NAPARI_PBNN_CACHE": "cache",
        "NAPARI_PBNN_CONFIG": "config",
        "NAPARI_PBNN_DATA": "data",
        "XDG_CACHE_HOME": "cache",
        "TMPDIR": "tmp",
        # Each environment has the same path, so what is compiled for one serves the next.
        "PYTHONPYCACHEPREFIX": "bytecode",
    }
    os.environ.update({name: str(folder / place) for name, place in places.items()})
    if sys.platform == "linux":
        # Here, because an Xvfb without network cannot see which displays are taken.
        start_virtual_screen()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:<9}{check.__doc__}" for name, check in CHECKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="any of those below")
    parser.add_argument("--python", help="the environments' Python, as a version or a path")
    parser.add_argument(
        "--tests", nargs="+", default=(), metavar="PATH", help="run these, and not the usual ones"
    )
    asked = parser.parse_args()
    if unknown := set(asked.checks) - set(CHECKS):
        parser.error(f"There is no check {min(unknown)}. Choose from {', '.join(CHECKS)}.")
    names, failed = asked.checks or list(CHECKS), 0
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    with tempfile.TemporaryDirectory(prefix="pbnn-", ignore_cleanup_errors=True) as folder:
        install = Installation(Path(folder), asked.python, asked.tests)
        isolate(install.folder)
        for name in names:
            print(f"{name}: {CHECKS[name].__doc__}")
            began = time.monotonic()
            try:
                CHECKS[name](install)
            except (Failure, SystemExit) as failure:
                failed += 1
                print(f"  FAILED: {failure}")
            print(f"  {time.monotonic() - began:.0f} s")
    print(f"install: {len(names) - failed} passed, {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
