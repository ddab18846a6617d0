import shutil

from cohort_fixtures import made_result

from napari_pbnn.evaluation.cluster import each_case
from napari_pbnn.io.case_names import unique_names
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.runs.inputs import Member, Skipped, find_members


def test_repeated_names_are_numbered_round_those_that_exist():
    names = ["a", "A", "a-2", "\u00e9", "e\u0301"]
    assert unique_names(names) == ["a", "A-3", "a-2", "\u00e9", "e\u0301-2"]


def test_results_beside_scans_are_not_taken_for_cases(slabs, tmp_path):
    folder = shutil.copytree(slabs, tmp_path / "cohort")
    saved = made_result(0)[0].save(folder / "earlier")
    members, skipped = find_members([folder, folder / "case_0"], ReadOptions())
    assert ([member.name for member in members], skipped) == (["case_0", "case_1", "case_2"], [])
    members, _ = find_members([saved, saved / "summary.json"], ReadOptions())
    assert members == [Member("earlier", saved.resolve())]


def test_an_unforeseen_error_costs_one_case(tmp_path):
    members = [Member(name, tmp_path) for name in ("x", "2")]
    first, second = each_case(lambda member, _: int(member.name), members)
    assert isinstance(first, Skipped)
    assert (first.reason.split(":")[0], second) == ("ValueError", 2)
