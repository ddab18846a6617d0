import pytest

from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.saved_scores import ScoreFolder
from napari_pbnn.evaluation.scoreboard import read_evaluation


def test_a_newer_evaluation_is_neither_shown_nor_added_to(tmp_path):
    (tmp_path / "scores").mkdir()
    for name in ("evaluation.json", "scores/index.json", "scores/places.json"):
        (tmp_path / name).write_text('{"format_version": 3}')
    with pytest.raises(PbnnError, match="Update napari-pbnn"):
        read_evaluation(tmp_path)
    with pytest.raises(PbnnError, match="Update napari-pbnn"):
        ScoreFolder(tmp_path).earlier(overwrite=False)
