"""The docs' links lead somewhere, and their examples run as they are written (`make examples`).

Each page gets a folder in which its placeholders are small phantoms. Its Python blocks, and the
lines of its `sh` blocks that call `napari-pbnn` or `torchrun`, run there in order. The only changes
are the flags in `SHORTER`, that phantoms are small, and that a window closes once it has done its
work. So do the examples of the released docs, which are a promise.
"""

import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
import typer
from bundle_files import bundle_config, network_entry, plain_network, write_bundle
from model_fixtures import write_case
from monai.networks.nets import UNet

from napari_pbnn import phantom
from napari_pbnn.cli.main import app
from napari_pbnn.data.regions import REGIONS, to_labels
from napari_pbnn.io.writer import write_nifti

ROOT = Path(__file__).parents[1]
SHORTER = {
    "train": "--width 2 --growth 1 --crop 32 --batch 4 --steps 60 --learning-rate 0.02",
    "regions": "--width 2 --crop 32 --batch 2 --steps 3",
    "sensitivity": "--slices 4",
    "bayesianize": "--slices 4 --crop 32 --batch 2 --steps 3",
    "check-device": "CASE --device cpu --samples 4",
    "calibrate": "--samples 2 --spoiled 0",
    "layer-study": "--slices 2 --size 32 --crop 32 --batch 2 --steps 1 --samples 3",
}
# These get a process of their own.
LAUNCHERS = {
    "torchrun": ["-m", "torch.distributed.run", "--master-addr", "127.0.0.1"],
    **dict.fromkeys(("view", "review"), (Path(__file__).with_name("passing_user.py"),)),
}
COHORTS = {
    "cases": range(10),
    "other-cases": range(10, 20),
    "held-out": range(20, 23),
    **dict.fromkeys(("FOLDER", "DATA", "TEST"), range(2)),
}
CASES = ("CASE", "new-case", "path/to/case")
# What a page takes for granted.
BEFORE = {"released error-analysis.md": ["evaluate DATA --out report --samples 8"]}


def examples_of(text):
    """Python as a string, a command as its words."""
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            yield code
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith(("napari-pbnn", "torchrun")):
                yield shlex.split(line, comments=True)


DOCS = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
PRESENT = {page.name: list(examples_of(page.read_text("utf-8"))) for page in DOCS}
_, *SECTIONS = (ROOT / "tests" / "promises" / "examples.txt").read_text("utf-8").split("\n## ")
RELEASED = {section.partition("\n")[0]: list(examples_of(section)) for section in SECTIONS}
PAGES = {name: examples for name, examples in PRESENT.items() if examples} | {
    f"released {name}": examples
    for name, examples in RELEASED.items()
    if not all(example in PRESENT.get(name, ()) for example in examples)
}


@pytest.fixture(scope="module")
def placeholders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placeholders")
    for name, seeds in COHORTS.items():
        for seed in seeds:
            case = phantom(seed, small=True)
            written = write_case(case, folder / name / f"case_{seed}")
            if name == "DATA":  # Its truths tell the three regions, in the numbers of BraTS 2021.
                labels = to_labels({region: case.truth_of(region) for region in REGIONS})
                seg = written / f"case_{seed}_seg.nii.gz"
                write_nifti(seg, labels + (labels == 3), case.geometry)
    (folder / "DIR").mkdir()
    for name in CASES:
        write_case(phantom(30, small=True), folder / name)
    for case in (folder / "CASE", *(folder / "FOLDER").iterdir()):
        shutil.copy(case / f"{case.name}_seg.nii.gz", folder / "DIR" / f"{case.name}.nii.gz")
    shutil.copytree(folder / "DATA", folder / "Task01_BrainTumour")
    write_bundle(folder / "brats_mri_segmentation", bundle_config(), plain_network(network_entry()))
    weights = UNet(3, 4, 4, (16, 32, 64), (2, 2)).state_dict()
    torch.save({"state_dict": {f"net.{k}": v for k, v in weights.items()}}, folder / "last.ckpt")
    return folder


@pytest.mark.examples
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, placeholders, command, tmp_path, monkeypatch, new_user, shipped):
    monkeypatch.chdir(shutil.copytree(placeholders, tmp_path / "here"))
    monkeypatch.setattr("napari_pbnn.runs.assessment.TINY_ML", 0)  # as the phantoms' tumours are
    monkeypatch.setattr("napari_pbnn.phantom", partial(phantom, small=True))
    names = {}
    before = (["napari-pbnn", *line.split()] for line in BEFORE.get(page, ()))
    for example in (*before, *PAGES[page]):
        if isinstance(example, str):
            exec(example, names)
            continue
        program, *words = example
        words += next((SHORTER[word] for word in words[::-1] if word in SHORTER), "").split()
        if launcher := LAUNCHERS.get(program) or LAUNCHERS.get(words[0]):
            subprocess.run([sys.executable, *launcher, *words], check=True, timeout=600)
        else:
            ran = command(*words)
            assert ran.status == 0, f"{shlex.join(example)}\n{ran.err}"


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_the_reference_has_every_command():
    page = (ROOT / "docs" / "commands.md").read_text("utf-8")
    rows = re.findall(r"^\| \[`([\w-]+)", page, re.M)
    assert sorted(rows) == sorted(typer.main.get_command(app).commands)


def test_the_architecture_names_files_that_exist():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    files = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", page)
    places = (ROOT, ROOT / "src" / "napari_pbnn")
    assert len(files) > 10
    assert [file for file in files if not any((place / file).exists() for place in places)] == []
