import json
import sys

import pytest
from dicom_files import write_study
from scan_files import miniature, save


def test_it_says_which_file_became_what(command, tmp_path):
    scans = miniature()
    folder = scans.write(
        tmp_path / "[red]p", ["t1n.nii", "t1c.nii", "t2w.nii", "t2f.nii", "gt.nii"]
    )
    save(folder / "mask.nii", scans.arrays["seg"])
    status, out, _ = command("check", folder)
    assert status == 0
    for line in ("[red]p", "T1ce   t1c.nii", "FLAIR  t2f.nii", "Unused mask.nii", "No warnings."):
        assert line in out
    report = json.loads(
        command("check", folder, "--json", "--t2", "t1n.nii", "--t1", "t1n.nii").out
    )
    assert (report["files"]["t2"], report["unused"]) == ("t1n.nii", ["mask.nii", "t2w.nii"])
    assert report["warning_codes"] == ["duplicate"]
    assert report["warnings"][0].startswith("T1 and T2 are the same image")
    assert report["truth_ml"] == pytest.approx((scans.arrays["seg"] > 0).sum() / 1000)


def test_a_bad_case_does_not_stop_a_cohort(command, tmp_path):
    for name in "ab":
        miniature().write(tmp_path / name)
    (tmp_path / "a" / "case_t2.nii").unlink()
    status, out, err = command("check", tmp_path, "--json")
    bad, good = json.loads(out)["cases"]
    assert (status, good["warnings"]) == (2, [])
    assert "no T2" in bad["error"]
    assert "1 of 2" in err
    assert command("check", tmp_path, "--allow-missing").status == 0
    status, _, err = command("check", tmp_path, "--order", "t1,pd")
    assert (status, "'pd'" in err) == (2, True)


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_dead_link_is_listed_and_fails_the_command(command, tmp_path):
    miniature().write(tmp_path / "a")
    (tmp_path / "b").symlink_to(tmp_path / "gone")
    status, out, err = command("check", tmp_path)
    assert (status, "1 of 2" in err, "No warnings." in out) == (2, True, True)
    assert "b cannot be read. It is a link to something that is not there." in out


def test_dicom_roles_are_confirmed_and_no_patient_reaches_a_log(command, tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_PBNN_CONFIG", str(tmp_path / "settings"))
    write_study(tmp_path / "study", miniature(), described=False)
    runs = [
        command("check", tmp_path / "study", *flags)
        for flags in ([], ["--confirm-roles"], ["--json"])
    ]
    assert [run.status for run in runs] == [2, 0, 0]
    assert "--confirm-roles" in runs[0].err
    assert json.loads(runs[2].out)["files"]["flair"].startswith("series 5:")
    printed = "".join(run.out + run.err for run in runs)
    assert not any(secret in printed for secret in ("Müller", "ID4711", "1957"))
