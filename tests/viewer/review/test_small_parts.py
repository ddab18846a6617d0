"""The parts of the review window that need no window."""

from datetime import datetime

import numpy as np
import pytest
from scipy import spatial

from napari_pbnn.review.queue import Update
from napari_pbnn.viewer.review.autosave import IDLE_S, Stopwatch
from napari_pbnn.viewer.review.panels.worklist import finish_times
from napari_pbnn.viewer.strokes import Stroke

SHAPE = (20, 24, 28)


@pytest.mark.parametrize("through", range(3))
def test_a_stroke_covers_what_lies_within_the_brush_even_at_the_edge(through):
    ends = np.insert([[-3.2, 4.1], [15.3, 30.6]], through, 7, axis=1)
    voxels = np.indices(SHAPE).reshape(3, -1).T
    distance = spatial.KDTree(np.linspace(*ends, 4000)).query(voxels)[0]
    expected = np.flatnonzero((distance <= 2.5) & (voxels[:, through] == 7))
    np.testing.assert_array_equal(Stroke("add", through, ends, 5).points(SHAPE), voxels[expected])


def test_a_closed_loop_is_filled_and_a_click_with_the_finest_brush_marks_a_voxel():
    corners = np.array([[3, 2, 2], [3, 2, 10], [3, 10, 10], [3, 10, 2], [3, 2, 2]], float)
    assert len(Stroke("add", 0, corners, 1).points(SHAPE)) == 9 * 9
    assert len(Stroke("add", 0, corners[:4], 1).points(SHAPE)) == 3 * 9 - 2
    assert len(Stroke("add", 0, np.array([[3, 2.45, 2.45]]), 1).points(SHAPE)) >= 1
    click = Stroke("tumour", 0, np.array([[3, 2.45, 2.55], [3, 2.6, 2.9]]), 20)
    assert click.points(SHAPE).tolist() == [[3, 2, 3]]


def test_time_away_is_not_time_spent():
    now = [0.0]
    watch = Stopwatch(lambda: now[0])
    now[0] = 30
    watch.touch()
    now[0] = 3600
    assert watch.take() == 30 + IDLE_S
    now[0] = 7200
    watch.touch()
    now[0] += 5
    assert watch.take() == 5


def test_a_finish_time_names_the_day_if_it_is_another():
    queue = Update("key", False, "Sampling", 0.5, seconds_left=9 * 3600, ranked_in=600)
    assert finish_times(queue, datetime(2030, 3, 4, 17, 0)) == [
        "All ranked by about 17:10",
        "All final by about 02:00 on 5 March",
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no display"),
        (["--samples", "0"], "samples must be"),
        (["--predictions", ".", "--seed", "1"], "--seed cannot apply"),
    ],
)
def test_review_refuses_before_it_makes_a_store(command, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    ran = command("review", tmp_path, *arguments)
    assert (ran.status, list(tmp_path.iterdir())) == (2, [])
    assert cause in ran.err
