"""What Windows does differently, imitated on any system."""

import ast
import errno
import io
import json
import ntpath
import os
import pickle
import sys
import tempfile
from pathlib import Path, PureWindowsPath

import nibabel as nib
import numpy as np
import psutil
import pytest
import SimpleITK as sitk
from cohort_fixtures import made_result
from model_fixtures import write_case
from review_files import ball, judge, opened_review, write_balls

import napari_pbnn
from napari_pbnn import atomic
from napari_pbnn.cli import main
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_names import safe_name, unique_names
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import read_case
from napari_pbnn.runs.folder import open_result
from napari_pbnn.runs.imported import Predictions
from napari_pbnn.runs.inputs import find_members

UNIX_MODULES = {"fcntl", "grp", "pwd", "resource", "termios", "pty"}
UNIX_CALLS = {
    *("fork", "getuid", "geteuid", "getgid", "killpg", "setsid", "sched_getaffinity", "uname"),
    *("symlink", "symlink_to", "link", "hardlink_to", "mkfifo", "statvfs", "alarm", "setitimer"),
}


def hold_open(monkeypatch, path, times=10**6):
    """Make moving `path`, onto it, or a folder round it fail so many times. Gives the waits."""
    waits, move = [], Path.replace

    def replace(source, target):
        if len(waits) < times and (path.is_relative_to(source) or path == target):
            error = PermissionError(errno.EACCES, "Access is denied")
            error.winerror = 5
            raise error
        return move(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(atomic.time, "sleep", waits.append)
    return waits


def write(file, content):
    with atomic.atomic_file(file) as partial:
        partial.write_bytes(content)


def test_a_virus_scanner_is_waited_for(tmp_path, monkeypatch):
    waits = hold_open(monkeypatch, file := tmp_path / "cases.csv", times=3)
    write(file, b"new")
    assert (file.read_bytes(), len(waits)) == (b"new", 3)


def test_what_another_program_holds_open_stays_whole(tmp_path, monkeypatch):
    folder = made_result(0)[0].save(tmp_path / "result")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    hold_open(monkeypatch, folder / "summary.json")
    with pytest.raises(PbnnError, match="open in another program"):
        write(folder / "summary.json", b"new")
    with pytest.raises(PbnnError, match="open in another program"):
        made_result(1)[0].save(folder, overwrite=True)
    assert {file: file.read_bytes() for file in tmp_path.glob("*/*")} == before


def test_a_users_file_that_cannot_move_back_is_kept_and_named(tmp_path, monkeypatch):
    folder = made_result(0)[0].save(tmp_path / "result")
    (folder / "notes.docx").write_bytes(b"mine")
    move = Path.replace

    def replace(source, target):
        if source.name == "notes.docx":
            raise PermissionError(errno.EACCES, "Access is denied")
        return move(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PbnnError, match="was written") as refusal:
        made_result(1)[0].save(folder, overwrite=True)
    (kept,) = tmp_path.glob("*/notes.docx")
    assert (kept.read_bytes(), str(kept.parent) in str(refusal.value)) == (b"mine", True)


def test_a_read_only_folder_is_tried_once_and_a_missing_drive_is_named(tmp_path, monkeypatch):
    tries = []

    def deny(*asked, **_):
        tries.append(asked)
        raise PermissionError(errno.EACCES, "Access is denied")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", deny)
        with pytest.raises(PbnnError, match="Access is denied"):
            atomic.check_writable(tmp_path / "out")
        patch.setattr(os.path, "exists", lambda _: False)
        with pytest.raises(PbnnError, match="no drive"):
            atomic.check_writable(tmp_path / "out")
    assert len(tries) == 1


def test_a_folder_that_explorer_has_shown_is_still_empty(tmp_path):
    (tmp_path / "Thumbs.db").touch()
    assert open_result(made_result(0)[0].save(tmp_path)).finished


def test_temporary_names_stay_short_and_a_long_path_is_named(tmp_path, monkeypatch):
    with atomic.atomic_file(file := tmp_path / f"{'a.' * 60}nii.gz") as partial:
        assert (len(partial.name), partial.name[-7:]) == (24, ".nii.gz")
        partial.touch()
    monkeypatch.setattr(atomic, "_LONGEST_PATH", 100)
    with pytest.raises(PbnnError, match="too long"):
        write(file / "beneath", b"")


@pytest.mark.parametrize(
    "name", ["CON", "nul.txt", "aux .1", "COM\u00b9", "conin$", 'a:b*?"<>|', "a. ", "..", "脳" * 99]
)
def test_any_case_gets_a_name_that_windows_takes(name):
    safe = safe_name(name)
    reserved = getattr(ntpath, "isreserved", None) or (lambda n: PureWindowsPath(n).is_reserved())
    assert not reserved(safe)
    assert (set(safe) & set('<>:"/\\|?*'), safe.rstrip(" .")) == (set(), safe)
    assert 0 < len(unique_names([safe, safe])[1].encode()) <= 255


@pytest.mark.parametrize("suffix", ["mha", "mhd", "nrrd", "nhdr"])
def test_itk_is_given_no_path_outside_ascii(tmp_path, monkeypatch, suffix):
    case, name_file = ball(0), sitk.ImageFileReader.SetFileName
    (folder := tmp_path / "plain").mkdir()
    for role, image in case.sequences.items():
        sitk.WriteImage(sitk.GetImageFromArray(image), folder / f"{role}.{suffix}")

    def narrow(reader, name):
        name_file(reader, name.encode("ascii", "replace").decode())

    monkeypatch.setattr(sitk.ImageFileReader, "SetFileName", narrow)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert read_case(folder.rename(tmp_path / "Müller 脳")).fingerprint == case.fingerprint
    assert len(list(tmp_path.iterdir())) == 1


def test_wildcards_are_expanded_for_paths_and_left_to_patterns(command, tmp_path, monkeypatch):
    write_balls(tmp_path / "[new]", case_1=1, case_2=2, other=3)
    monkeypatch.setattr(main, "_SHELL_EXPANDS", False)
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.chdir(tmp_path / "[new]")
    for given in (["~\\[new]/case_?"], [".", "--only", "case_*"]):
        cases = json.loads(command("check", *given, "--json").out)["cases"]
        assert [case["case"] for case in cases] == ["case_1", "case_2"]


def test_a_name_that_the_console_cannot_show_is_still_printed(tmp_path, monkeypatch):
    folder = write_case(ball(0), tmp_path / "脳 é")
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        main.main(["check", str(folder)])
    assert console.buffer.getvalue().startswith(b"\\u8133 \xe9")


@pytest.mark.skipif(sys.platform == "darwin", reason="psutil lists no memory maps on macOS")
def test_nothing_stays_open_or_mapped_so_folders_can_move(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_PBNN_CACHE", str(tmp_path / "cache"))
    scans = write_balls(tmp_path / "scans", a=0)
    for file in list((scans / "a").iterdir()):  # nibabel would map uncompressed files.
        nib.save(nib.load(file), file.with_suffix(""))
        file.unlink()
    (tmp_path / "theirs").mkdir()
    np.save(tmp_path / "theirs" / "a.npy", ball(0).truth.astype(np.float32))
    review, case = opened_review(scans), read_case(scans / "a")
    theirs = Predictions(tmp_path / "theirs").result(case)
    held = [judge(review, "a", "accept"), open_result(theirs.save(tmp_path / "result"))]
    process = psutil.Process()
    paths = [each.path for each in (*process.open_files(), *process.memory_maps())]
    assert (all(held), [path for path in paths if str(tmp_path) in path]) == (True, [])


def test_what_a_spawned_worker_is_sent_survives_pickling(tmp_path):
    (member,), _ = find_members([write_balls(tmp_path, a=0)], ReadOptions(truth="none"))
    case = pickle.loads(pickle.dumps(member)).read()[0]
    assert (case.fingerprint, case.truth) == (ball(0).fingerprint, None)


def faults_in(source):
    """Calls that exist only on Unix, and text that is read or written in the locale's encoding."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = {getattr(node, "module", None), *(alias.name for alias in node.names)}
            yield from names & UNIX_MODULES
        if not isinstance(node, ast.Call):
            continue
        name = getattr(node.func, "attr", getattr(node.func, "id", ""))
        keywords = {each.arg for each in node.keywords}
        modes = [each.value for each in node.args if isinstance(each, ast.Constant)]
        opens_text = name == "open" and (
            {"r", "w", "a", "x"}.intersection(modes) or isinstance(node.func, ast.Name)
        )
        opens_text = opens_text and "force_zip64" not in keywords and "b" not in str(modes[-1:])
        of_a_path = isinstance(node.func, ast.Attribute)
        as_text = opens_text or (of_a_path and name in ("read_text", "write_text"))
        if name in UNIX_CALLS or (as_text and "encoding" not in keywords):
            yield f"{name} at line {node.lineno}"


def test_the_source_assumes_neither_unix_nor_an_encoding():
    bad = "import fcntl; os.getuid(); f.read_text(); open(f); f.open('w'); f.open('rb')"
    assert len(list(faults_in(bad))) == 5
    files = Path(napari_pbnn.__file__).parent.rglob("*.py")
    found = {file.name: faults for file in files if (faults := [*faults_in(file.read_bytes())])}
    assert found == {}
