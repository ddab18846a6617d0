"""Every command takes from the one store what another has sampled."""

import os
import stat
import subprocess
import sys

import numpy as np
import pytest
from cohort_fixtures import made_result

from napari_pbnn import PbnnError, open_result, predict
from napari_pbnn.runs.cache import Cache, record_name
from napari_pbnn.user_folders import make_private, without_paths

CPU = ("--device", "cpu")
posix = pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")


def test_no_command_samples_what_another_has(
    command, slabs, tmp_path, samplers, default_model, monkeypatch
):
    monkeypatch.setattr("napari_pbnn.evaluation.outputs.render_page", lambda _: "")
    case = slabs / "case_0"

    def sampled(*words):
        samplers.clear()
        assert command(*words, *CPU).status == 0
        return [drawn for _, drawn in samplers]

    assert sampled("predict", case, "--cache", "--samples", 2) == [0]
    assert sampled("evaluate", case, "--out", tmp_path / "e", "--samples", 2) == []
    assert sampled("evaluate", case, "--out", tmp_path / "e", "--samples", 3) == [2]
    assert sampled("predict", case, "--out", tmp_path, "--samples", 3, "--truth", "none") == []
    assert sampled("predict", case, "--cache", "--samples", 3, "--threshold", 0.3) == []
    assert sampled("predict", case, "--cache", "--samples", 3, "--seed", 1) == [0]
    assert sampled("predict", case, "--cache", "--method", "deterministic") == [0]
    assert sampled("explain", case, "--out", tmp_path / "x", "--samples", 2, "--every", 9) == []
    stored = predict(case, samples=3)
    assert (samplers, stored.metrics is not None) == ([], True)
    direct = predict(case, default_model, samples=3, device="cpu")
    for result in (stored, open_result(tmp_path / "case_0")):
        np.testing.assert_allclose(result.probability, direct.probability, atol=1e-5)
        np.testing.assert_allclose(result.uncertainty, direct.uncertainty, atol=1e-4)

    code = f"""
import sys
from napari_pbnn.cli.main import main
from napari_pbnn.evaluation import outputs
outputs.render_page = lambda _: ""
try:
    main(["evaluate", {str(case)!r}, "--out", {str(tmp_path / "e")!r}, *sys.argv[1:]])
finally:
    assert "torch" not in sys.modules
"""
    flags = ["--samples", "3", "--threshold", "0.2"]
    printed = subprocess.check_output([sys.executable, "-c", code, *flags], encoding="utf-8")
    assert f"Dice: {direct.at(0.2).metrics.dice:.3f}" in printed


def test_a_cache_that_cannot_be_written_loses_no_result(command, slabs, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NAPARI_PBNN_CACHE", str(tmp_path / "file" / "cache"))
    run = ("predict", slabs / "case_0", "--samples", 2, *CPU)
    assert command(*run, "--out", tmp_path / "out", "--pseudonyms").status == 0
    assert "NAPARI_PBNN_CACHE" in command(*run, "--cache").err


def test_the_least_recently_used_cases_make_room(new_user, monkeypatch):
    monkeypatch.setenv("NAPARI_PBNN_CACHE_GB", "0.00035")
    cache, noise = Cache(), {"noise": np.random.default_rng(0).bytes(100_000)}
    noise["noise"] = np.frombuffer(noise["noise"], np.uint8)
    names = [record_name(letter * 64, "record") for letter in "abcd"]
    for age, name in enumerate(names[:3]):
        cache.put(name, {}, noise)
        when = (cache.folder / name).parent.stat().st_mtime - 100 + age
        os.utime((cache.folder / name).parent, (when, when))
    assert cache.holds(names[0])
    cache.put(names[3], {}, noise)
    assert [cache.holds(name) for name in names] == [True, False, True, True]
    monkeypatch.setenv("NAPARI_PBNN_CACHE_GB", "lots")
    with pytest.raises(PbnnError, match="number of gigabytes"):
        Cache()


@posix
def test_what_is_kept_is_private_and_the_cache_holds_no_path(command, slabs, tmp_path, new_user):
    home, before = new_user(), os.umask(0)
    try:
        for where in (["--cache"], ["--out", tmp_path / "out"]):
            command("predict", slabs / "case_0", *where, "--samples", 2, *CPU)
        made_result(0)[0].save(tmp_path / "made")
    finally:
        os.umask(before)
    kept = list(home.rglob("*"))
    assert {path.relative_to(home).parts[0] for path in kept} == {"cache", "config"}
    assert [path for path in kept if path.stat().st_mode & 0o077] == []
    for file in filter(os.path.isfile, (home / "cache").rglob("*")):
        text = np.load(file)["fields"].tobytes() if file.suffix == ".npz" else file.read_bytes()
        assert str(tmp_path.parent).encode() not in text


@posix
@pytest.mark.parametrize(
    ("folder", "file"), [(0o755, 0o600), (0o1777, 0o600), (0o2775, 0o660), (0o777, 0o666)]
)
def test_only_a_shared_folder_shares_its_files(tmp_path, folder, file):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(folder)
    (shared / "store").touch()
    make_private(shared / "store")
    assert stat.S_IMODE((shared / "store").stat().st_mode) == file


@pytest.mark.parametrize(
    ("message", "stored"),
    [
        ("/data/Roe, Jane/t1.nii cannot be read.", "t1.nii cannot be read."),
        ("Denied: '/a b/c/x.nii' and (/d/y.nii)", "Denied: 'x.nii' and (y.nii)"),
        ("/a/x differs from /b/Müller/y.", "x differs from y."),
        (r"No C:\Users\Jane Roe\t2.nii or \\pacs\Roe\t1.nii", "No t2.nii or t1.nii"),
        ("3 / 4 of T1/T2, at tcp://host:1", "3 / 4 of T1/T2, at tcp://host:1"),
    ],
)
def test_stored_messages_lose_their_paths(message, stored):
    assert without_paths(message) == stored
