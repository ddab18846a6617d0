"""RANO diameters of shapes whose answers are known."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid
from napari_pbnn.measures.diameters import (
    NODULE,
    RIM,
    Diameters,
    overall_diameters,
    rano_diameters,
)

Z, Y, X = np.ogrid[-22:23, -34:35, -34:35]
RADIUS = np.sqrt(X**2 + Y**2 + Z**2)


def ellipsoid(long, short, degrees=0.0, tall=16):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    along, across = cos * (X - 0.3) + sin * Y, cos * (Y + 0.2) - sin * X
    return (along / long) ** 2 + (across / short) ** 2 + (Z / tall) ** 2 <= 0.25


def lengths(pair):
    return pair.long_mm, pair.perpendicular_mm


def stays_within(pair, mask):
    lines = (np.linspace(*line, 60)[3:-3] for line in (pair.long, pair.perpendicular))
    return all(ndimage.map_coordinates(mask * 1.0, at.T, order=1).min() > 0.25 for at in lines)


@pytest.mark.parametrize("size", [(40, 20), (60, 12), (24, 24), (13, 11), (30, 8), (9, 9)])
@pytest.mark.parametrize("degrees", [0, 17, 45, 101])
def test_an_ellipsoid_at_any_turn(size, degrees):
    pair = rano_diameters(mask := ellipsoid(*size, degrees))
    assert lengths(pair) == pytest.approx(size, abs=0.8)
    assert (pair.measurable, abs(pair.slice - 22) <= 2) == (size[1] >= 10, True)
    (a, b), (c, d) = np.array(pair.long), np.array(pair.perpendicular)
    assert abs((b - a) @ (d - c)) < 0.005 * pair.product_mm2
    assert (c - a) @ (b - a) >= 0 >= (c - b) @ (b - a), "they cross"
    assert stays_within(pair, mask)


@pytest.mark.parametrize(
    ("order", "spacing", "tilt"),
    [
        ((0, 1, 2), (0.5, 0.5, 4), (0, 0, 0)),
        ((1, 2, 0), (0.9, 0.9, 1.2), (0, 0, 25)),
        ((0, 2, 1), (-1, 1, -2), (20, -10, 5)),
    ],
)
def test_any_storage_spacing_and_tilt(order, spacing, tilt):
    """The longest axis, of 56 mm, runs from foot to head, and so is no axial diameter."""
    shape = tuple(int(64 / abs(step)) for step in spacing)
    centred = zip(shape, spacing, strict=True)
    mm = np.ix_(*((np.arange(size) - size // 2) * step for size, step in centred))
    stored = sum((at / (36, 22, 56)[axis]) ** 2 for at, axis in zip(mm, order, strict=True)) <= 0.25
    affine = np.eye(4)
    turn = Rotation.from_euler("xyz", tilt, degrees=True).as_matrix()
    affine[:3, :3] = turn[:, order] * spacing
    pair = rano_diameters(Geometry(Grid(shape, affine)).to_working(stored))
    assert lengths(pair) == pytest.approx((36, 22), abs=1.5)


@pytest.mark.parametrize("wall", [2, 5])
@pytest.mark.parametrize("cut", [False, True], ids=["shell", "crescent"])
def test_a_rim_is_not_measurable_though_a_slice_grazes_it(wall, cut):
    shell = (RADIUS <= 20) & (20 - wall < RADIUS) & ((X > 0) | (not cut))
    pair = rano_diameters(shell)
    assert (pair.measurable, pair.note, stays_within(pair, shell)) == (False, RIM, True)
    if not cut:
        assert lengths(overall_diameters(shell)) == pytest.approx((40, 40), abs=1)


def test_only_the_nodule_on_a_rim_is_measured():
    nodule = np.sqrt((X - 16) ** 2 + Y**2 + (Z - 4) ** 2) <= 8
    pair = rano_diameters((RADIUS <= 20) & (RADIUS > 18) | nodule)
    assert (pair.measurable, pair.note) == (True, NODULE)
    assert (*lengths(pair), pair.slice) == pytest.approx((17, 16, 26), abs=2)


def test_a_nodule_need_be_10_mm_only_in_its_slice():
    nodule = ((X - 24) ** 2 + Y**2 <= 7**2) & (Z >= 0) & (Z < 7)
    pair = rano_diameters((RADIUS <= 20) & (RADIUS > 18) | nodule)
    assert (pair.measurable, pair.note) == (True, NODULE)
    assert lengths(pair) == pytest.approx((14, 14), abs=1.5)


@pytest.mark.parametrize(("thickness", "slices"), [(1, 2), (1, 3), (3, 2), (5, 2)])
def test_a_solid_lesion_on_two_slices_is_measurable(thickness, slices):
    mask = ((X - 0.5) ** 2 + (Y - 0.5) ** 2 <= 6**2) & (Z >= 0) & (thickness * slices > Z)
    assert rano_diameters(mask, thickness).measurable


def test_no_diameter_crosses_necrosis_but_a_pinhole_is_none():
    ball = RADIUS <= 20
    pair = rano_diameters(ball & (RADIUS > 8))
    assert pair.measurable and stays_within(pair, ball & (RADIUS > 8))
    assert pair.long_mm == pytest.approx(2 * np.sqrt(20**2 - 8**2), abs=1.2)
    assert lengths(rano_diameters(ball & (X**2 + Y**2 > 1))) == pytest.approx((40, 40), abs=1)


def test_thick_or_single_slices_need_more():
    mask = ellipsoid(14, 11)
    assert [rano_diameters(mask, mm).measurable for mm in (1, 5, 6)] == [True, True, False]
    assert rano_diameters(ellipsoid(30, 20) & (Z == 0)).note == "on one slice only"
    assert rano_diameters(ellipsoid(30, 20) & (abs(Z) <= 2), 5).note == "on one slice only"


def test_the_least_masks():
    assert rano_diameters(RADIUS < 0) is overall_diameters(RADIUS < 0) is None
    assert lengths(rano_diameters(np.ones((1, 1, 1), bool))) == pytest.approx((1, 1), abs=0.3)
    assert rano_diameters(np.ones((3, 1, 20), bool)).long_mm == pytest.approx(20, abs=0.5)


def test_a_reader_s_pair():
    pair = Diameters.drawn([(4, 0, 5), (4, 9.9, 5)], [(4, 5, 0), (4, 5, 30)])
    assert (pair.describe(), pair.measurable, pair.slice) == ("30 x 9.9 mm", False, 4)
    assert Diameters.from_json(pair.to_json()) == pair
