"""The docs' examples run as they are written (`make examples`).

Each page gets a folder in which its placeholders are small phantoms. Its Python blocks, and the
lines of its `sh` blocks that call `napari-pbnn` or `torchrun`, run there in order. The only changes
are that fits are short (`SHORTER`), that phantoms are small, and that a window closes once it has
done its work. So do the examples of the released docs, which are a promise.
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
from bundle_files import bundle_config, network_entry, plain_network, write_bundle
from model_fixtures import write_case
from monai.networks.nets import UNet

from napari_pbnn import phantom
from napari_pbnn.data.regions import REGIONS, to_labels
from napari_pbnn.io.writer import write_nifti

ROOT = Path(__file__).parents[2]
SHORTER = {
    "train": "--width 2 --growth 1 --crop 32 --batch 4 --steps 60 --learning-rate 0.02",
    "regions": "--width 2 --crop 32 --batch 2 --steps 3",
    "sensitivity": "--slices 4",
    "bayesianize": "--slices 4 --crop 32 --batch 2 --steps 3",
    "check-device": "CASE --device cpu --samples 4",
    "calibrate": "--samples 2 --spoiled 0",
    "layer-study": "--slices 2 --size 32 --crop 32 --batch 2 --steps 1 --samples 3",
}
TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1")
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


def among(examples, others):
    return all(example in others for example in examples)


# A page is left out if its other version has all of its examples.
OLD = {name: them for name, them in RELEASED.items() if not among(them, PRESENT.get(name, ()))}
PAGES = {name: them for name, them in PRESENT.items() if not among(them, OLD.get(name, ()))}
PAGES |= {f"released {name}": examples for name, examples in OLD.items()}
del PAGES["tutorial-radiologist.md"]  # It has a test of its own, which follows every step.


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


@pytest.fixture
def passing_user(monkeypatch, qapp):
    """A user who waits for each window's work, and then closes it."""
    import napari

    from napari_pbnn.viewer import window
    from napari_pbnn.viewer.errors.dock import error_dock_of
    from napari_pbnn.viewer.review.window import ReviewWindow
    from napari_pbnn.viewer.side_dock import dock_of

    def wait_and_close():
        for top in qapp.topLevelWidgets():
            if top.isVisible() and (review := top.findChild(ReviewWindow)):
                return read(review)
        dock = dock_of(viewer := napari.current_viewer())
        window.finish(dock)
        if not dock.state.final:
            analysis = error_dock_of(viewer)
            window.wait_until(lambda: not analysis.busy)
            assert analysis.cohort.board
        viewer.close()

    def read(review):
        state = review.state
        window.wait_until(lambda: not (review.busy or state.queue))
        assert state.opened, state.queue_error
        assert not state.error
        review.close()

    monkeypatch.setattr(window, "run", wait_and_close)
    monkeypatch.setattr("napari_pbnn.viewer.tasks.phantom", partial(phantom, small=True))


@pytest.mark.examples
@pytest.mark.parametrize("page", PAGES)
@pytest.mark.usefixtures("shipped", "passing_user")
def test_the_examples_run(page, placeholders, command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(placeholders, tmp_path / "here"))
    # The pages share one cache, so each case is sampled once.
    monkeypatch.setenv("NAPARI_PBNN_CONFIG", str(tmp_path / "config"))
    monkeypatch.setattr("napari_pbnn.runs.assessment.TINY_ML", 0)  # as the phantoms' tumours are
    monkeypatch.setattr("napari_pbnn.training.risk_fitting._STEPS", 50)
    monkeypatch.setattr("napari_pbnn.phantom", partial(phantom, small=True))
    names = {}
    before = (["napari-pbnn", *line.split()] for line in BEFORE.get(page, ()))
    for example in (*before, *PAGES[page]):
        if isinstance(example, str):
            exec(example, names)
            continue
        program, *words = example
        words += next((SHORTER[word] for word in words[::-1] if word in SHORTER), "").split()
        if program == "torchrun":
            subprocess.run([*TORCHRUN, *words], check=True, timeout=600)
        else:
            ran = command(*words)
            assert ran.status == 0, f"{shlex.join(example)}\n{ran.err}"
