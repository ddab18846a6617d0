"""Which build of torch a new environment gets. Stand-ins play pip, uname and nvidia-smi."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "cpu_torch.sh"
GPU = "echo 'GPU 0: A card'"
NO_DRIVER = "echo 'NVIDIA-SMI has failed'; exit 9"

pytestmark = pytest.mark.skipif(os.name == "nt", reason="make is not used on Windows")


def install(folder, index, system="Linux", nvidia_smi=None, pip_status=0):
    """What pip was asked for, and what the script said."""
    (asked := folder / "asked").touch()
    programs = {
        "uname": f"echo {system}",
        "python": f'echo "$@" >> "{asked}"; exit {pip_status}',
        "nvidia-smi": nvidia_smi,
    }
    for name, code in programs.items():
        if code:
            (folder / name).write_text(f"#!/bin/sh\n{code}\n")
            (folder / name).chmod(0o700)
    (folder / "grep").symlink_to(shutil.which("grep"))
    command = ["/bin/sh", SCRIPT, folder / "python", index]
    ran = subprocess.run(command, env={"PATH": folder}, capture_output=True, text=True, check=True)
    return asked.read_text(), ran.stdout + ran.stderr


@pytest.mark.parametrize("nvidia_smi", [None, NO_DRIVER])
def test_linux_without_a_gpu_gets_the_cpu_build(tmp_path, nvidia_smi):
    asked, said = install(tmp_path, tmp_path.as_uri(), nvidia_smi=nvidia_smi)
    project = tomllib.loads((SCRIPT.parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    (torch,) = (each for each in project["dependencies"] if each.startswith("torch"))
    assert asked.endswith(f"--index-url {tmp_path.as_uri()} {torch} torchvision\n")
    assert "PyPI" not in said


@pytest.mark.parametrize("machine", [{"nvidia_smi": GPU}, {"system": "Darwin"}])
def test_other_machines_are_left_to_pypi(tmp_path, machine):
    assert install(tmp_path, tmp_path.as_uri(), **machine) == ("", "")


def test_an_empty_index_means_pypi(tmp_path):
    assert install(tmp_path, "") == ("", "")


def test_an_index_that_fails_does_not_stop_the_install(tmp_path):
    assert "torch comes from PyPI" in install(tmp_path, tmp_path.as_uri(), pip_status=1)[1]
