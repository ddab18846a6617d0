"""Make the folder that installs napari-pbnn on a Windows machine without internet.

Run it on any connected machine, of any system, with pip and uv (`pip install uv`):

    python scripts/windows/make_folder.py napari-pbnn-windows

pip alone will not do. Given `--platform`, it still judges requirements by the machine that it runs
on: from Linux it would ask for CUDA's packages, and leave out pywin32.

The folder has torch for the CPU. Nothing of it has run on Windows: we know only that its wheels
resolve and that the installer's Python runs on Linux.
"""

import argparse
import ast
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
PYTHON = "3.13"
BINDINGS = ("pyqt6", "pyside6")
# Microsoft's C++ runtime, which torch needs, and whose own installer asks for admin rights.
RUNTIME = "msvc-runtime"


def make_folder(out: Path, python: str, qt: str) -> None:
    """Write `out`, whole or not at all."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        folder = Path(scratch, out.name)
        wheels = folder / "wheels"
        run("uv", "build", "--wheel", "--no-create-gitignore", "-o", wheels, PROJECT)
        (ours,) = wheels.glob("*.whl")
        pins = resolve(ours, python, qt)
        print(f"Fetching {len(pins)} packages for Python {python} on 64-bit Windows...", flush=True)
        run(
            *["pip", "download", "--no-deps", "--only-binary=:all:", "--dest", wheels],
            *["--platform", "win_amd64", "--python-version", python, *pins],
        )
        # Again as the laptop will see it: from these wheels and nothing else.
        resolve(ours, python, qt, "--no-index", "--no-cache", "--find-links", wheels)
        add_installer(folder, python)
        folder.rename(out)


def resolve(ours: Path, python: str, qt: str, *options: str | Path) -> list[str]:
    """The exact versions that our wheel needs on Windows, among releases that have wheels."""
    pins = run(
        *["uv", "pip", "compile", "-", "--no-header", "--no-annotate", "--only-binary=:all:"],
        *["--python-platform", "x86_64-pc-windows-msvc", "--python-version", python],
        *["--python", sys.executable, *options],
        text=f"napari-pbnn[prepare,{qt}] @ {ours.as_uri()}\n{RUNTIME}",
    )
    return [pin for pin in pins.splitlines() if not pin.startswith("napari-pbnn")]


def follow_pip() -> None:
    """Give uv the index and the constraints that pip is set up with: it reads neither itself."""
    if find_spec("pip") is None:
        return
    settings = dict(line.split("=", 1) for line in run("pip", "config", "list").splitlines())
    for option, name in (("index-url", "UV_DEFAULT_INDEX"), ("constraint", "UV_CONSTRAINT")):
        for section in (":env:", "download", "install", "global"):
            if value := settings.get(f"{section}.{option}"):
                os.environ.setdefault(name, " ".join(ast.literal_eval(value).split()))


def add_installer(folder: Path, python: str) -> None:
    shutil.copytree(HERE / "installer", folder / "installer", ignore=shutil.ignore_patterns("__*"))
    shutil.copy(HERE / "install.cmd", folder)
    for script in folder.rglob("*.cmd"):  # cmd.exe misreads labels in a file without CRLF.
        script.write_text(script.read_text(encoding="ascii"), encoding="ascii", newline="\r\n")
    (folder / "python-version.txt").write_text(f"{python}\n", "ascii", newline="\r\n")
    with (folder / "wheels.sha256").open("w", encoding="ascii") as sums:
        for wheel in sorted(folder.glob("wheels/*.whl")):
            with wheel.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
            sums.write(f"{digest}  wheels/{wheel.name}\n")


def run(*command: str | Path, text: str = "") -> str:
    """What a module prints."""
    ran = subprocess.run(
        [sys.executable, "-X", "utf8", "-m", *command],
        input=text,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if ran.returncode:
        sys.exit(f"{command[0]} {command[1]} failed:\n{ran.stderr}")
    return ran.stdout


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path, help="the folder to make")
    parser.add_argument("--python", default=PYTHON, help=f"the laptop's Python (default: {PYTHON})")
    parser.add_argument("--qt", choices=BINDINGS, default=BINDINGS[0])
    asked = parser.parse_args()
    if asked.out.exists():
        parser.error(f"{asked.out} exists already. Name a new folder.")
    if not (find_spec("pip") and find_spec("uv")):
        parser.error("This needs pip and uv: pip install uv")
    follow_pip()
    python = ".".join(asked.python.split(".")[:2])
    make_folder(asked.out.resolve(), python, asked.qt)
    size = sum(file.stat().st_size for file in asked.out.glob("wheels/*"))
    print(
        f"Made {asked.out} ({size / 1e6:.0f} MB). Copy it to the laptop, with the installer of "
        f"64-bit Python {python} if it has none, and double-click install.cmd."
    )


if __name__ == "__main__":
    main()
