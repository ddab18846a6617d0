"""Two runs into one place never both succeed, and a killed run leaves nothing for long."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest
from cohort_fixtures import made_result

from napari_pbnn import open_result
from napari_pbnn.atomic import atomic_folder
from napari_pbnn.runs import store

QUICK = ("--samples", 2, "--device", "cpu")


def meanwhile(monkeypatch, owner, name, other_run):
    """Have `other_run` done, by another thread, when the function is first called."""
    real, outcome = getattr(owner, name), []

    def interrupted(*arguments, **named):
        monkeypatch.setattr(owner, name, real)
        with ThreadPoolExecutor() as pool:
            outcome.append(pool.submit(other_run).result())
        return real(*arguments, **named)

    monkeypatch.setattr(owner, name, interrupted)
    return outcome


@pytest.mark.parametrize("overwrite", [(), ("--overwrite",)])
@pytest.mark.parametrize(("case", "seed"), [("case_0", 0), ("case_1", 1)])
def test_of_two_predictions_of_a_case_one_is_kept_and_the_other_says_so(
    command, slabs, tmp_path, monkeypatch, overwrite, case, seed
):
    rest = ("--out", tmp_path, *QUICK, *overwrite)
    second = meanwhile(
        monkeypatch, store, "sample", lambda: command("predict", slabs / case, *rest, "--seed", 1)
    )
    first = command("predict", slabs / "case_0", slabs / "case_1", *rest)
    loser = (second[0], first)[seed]
    assert sorted([first.status, second[0].status]) == [0, 2]
    assert "Another run" in loser.err
    assert open_result(tmp_path / case).settings.seed == seed
    assert sorted(each.name for each in tmp_path.iterdir()) == ["case_0", "case_1"]


@pytest.mark.parametrize(
    ("name", "module", "function"),
    [
        ("evaluate", "evaluation.outputs", "write_outputs"),
        ("figure", "plotting.figure", "save_figure"),
    ],
)
def test_a_second_run_into_one_output_is_refused(
    command, tmp_path, monkeypatch, name, module, function
):
    monkeypatch.setattr("napari_pbnn.evaluation.outputs.render_page", lambda _: "")
    run = (name, made_result(0)[0].save(tmp_path / "a"), "--out", tmp_path / "o.png", "--overwrite")
    owner = import_module(f"napari_pbnn.{module}")
    second = meanwhile(monkeypatch, owner, function, lambda: command(*run))
    assert command(*run).status == 0
    assert (second[0].status, "Another run is writing" in second[0].err) == (2, True)


def test_what_a_killed_run_left_goes_and_what_a_living_one_writes_stays(tmp_path):
    code = f"""
import os, pathlib
from napari_pbnn.atomic import atomic_file, atomic_folder, claim
target = pathlib.Path({str(tmp_path)!r}, "killed")
table = target.with_suffix(".csv")
with claim(target), atomic_folder(target) as folder, atomic_file(table) as file:
    (folder / "half").touch(), file.touch()
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 9
    assert len(list(tmp_path.glob(".partial-*"))) == 2
    (tmp_path / ".partial-notes").touch()
    with atomic_folder(tmp_path / "living") as partial, ThreadPoolExecutor() as pool:
        (partial / "half").touch()
        made_result(0)[0].save(tmp_path / "a")
        pool.submit(made_result(0)[0].save, tmp_path / "b").result()
    assert sorted(each.name for each in tmp_path.iterdir()) == [
        ".partial-notes",
        "a",
        "b",
        "living",
    ]
    assert (tmp_path / "living" / "half").exists()
