"""Places whose atlas coordinates are known, in heads that are stored and tilted in other ways."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid
from napari_pbnn.io.reader import read_case
from napari_pbnn.measures import atlas
from napari_pbnn.measures.location import Placement, register
from napari_pbnn.runs.folder import read_state
from napari_pbnn.runs.saving import write_state

KNOWN = {
    "left frontal": (-30, 40, 20),
    "right parietal": (40, -55, 45),
    "left temporal": (-55, -20, -15),
    "right occipital": (20, -90, 5),
    "right insular": (39, 6, 0),
    "left thalamus": (-12, -18, 7),
    "right basal ganglia": (25, 4, 0),
    "left cerebellar": (-30, -62, -38),
    "midline corpus callosum": (0, -38, 16),
    "midline brainstem": (0, -26, -32),
}
"""In MNI millimetres."""


def head(turn, header):
    """The template at 2.5 mm, turned within its file, and where each known place then lies."""
    shape, step = (68, 76, 68), 2.5
    middle, centre = (np.array(shape) - 1) / 2, np.array([0, -18, 6])
    to_template = turn * step / 0.93 / atlas.STEP_MM  # It is a smaller head, too.
    offset = (centre - atlas.CORNER_MM) / atlas.STEP_MM - to_template @ middle
    image = ndimage.affine_transform(atlas.template(), to_template, offset, shape, order=0)
    affine = np.eye(4)
    affine[:3, :3] = header * step
    geometry = Geometry(Grid(shape, affine))
    stored = (np.array([*KNOWN.values()]) - centre) @ turn * 0.93 / step + middle
    mm = geometry.stored.to_patient(stored) - geometry.working.affine[:3, 3]
    sequences = dict.fromkeys(("t1ce", "t2", "flair"), geometry.to_working(image))
    return Case("head", sequences, geometry), mm @ geometry.working.affine[:3, :3]


def test_a_mirrored_file_of_a_tilted_head():
    mirror = np.diag([-1.0, 1, 1])
    tilt = Rotation.from_euler("xyz", (22, -12, 18), degrees=True).as_matrix()
    case, voxels = head(tilt @ mirror, mirror)
    placement = register(case)
    assert [placement.place(voxel) for voxel in voxels] == list(KNOWN)
    assert register(case.without_images()) is placement
    guessed = case._with(warnings=(CaseWarning("no-orientation", "LPS is assumed."),))
    assert "left and right" in register(guessed).failure


def test_a_header_that_faces_backwards_gives_no_location():
    """It has left and right wrong too."""
    case, voxels = head(np.eye(3), np.diag([-1.0, -1, 1]))
    placement = register(case)
    assert "orientation" in placement.failure
    assert (placement.place(voxels[0]), placement.locate(case.brain)) == ("", None)


def test_sides_shares_and_the_midline():
    placement = Placement([[1, 0, 0, -50], [0, 1, 0, -20], [0, 0, 1, -20]])
    x, y, z = np.ogrid[-50:50, -20:60, -20:60]

    def locate(at, radius):
        return placement.locate((x - at[0]) ** 2 + (y - at[1]) ** 2 + (z - at[2]) ** 2 < radius**2)

    plain, butterfly, over = (
        locate((30, 40, 25), 12),
        locate((0, 26, 10), 20),
        locate((-9, 35, 35), 20),
    )
    assert (plain.side, plain.lobes, plain.deep) == ("right", {"frontal": 1}, {})
    assert (butterfly.side, "corpus callosum" in butterfly.deep) == ("bilateral", True)
    assert (over.describe(), locate((0, 40, 30), 5).side) == ("left frontal", "midline")
    assert [each.crosses_midline for each in (plain, butterfly, over)] == [False, True, True]
    apart = placement.locate((abs(x) - 30) ** 2 + (y - 40) ** 2 + (z - 25) ** 2 < 100)
    assert (apart.side, apart.crosses_midline) == ("bilateral", False)
    assert sum(butterfly.lobes.values()) == pytest.approx(1, abs=0.02)


def test_a_real_case(real_data):
    case = read_case(real_data / "train" / "BraTS2021_00005")
    assert register(case).locate(case.truth_of("core")).describe() == "left parietal"


def test_a_saved_result_keeps_its_location_without_its_scans(regions_result, tmp_path):
    placement = Placement([[0, 0, -1, -10], [0, -1, 0, 60], [1, 0, 0, 10]])
    write_state(replace(regions_result, stored_placement=placement), tmp_path / "state.npz")
    assert read_state(tmp_path).measures.location.describe() == "left frontal"
