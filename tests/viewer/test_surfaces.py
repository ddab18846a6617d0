"""The 3-D picture, against shapes whose picture is known."""

import numpy as np
import pytest

from napari_pbnn.viewer.panes.surfaces import PIXELS_A_MM, eye_axes, render, shades_of, surface_of

CENTRE, REACH = np.full(3, 30.0), 32


def ball(radius, offset=(0, 0, 0)):
    return radius > np.linalg.norm(np.indices((60, 60, 60)).T - CENTRE - offset, axis=-1).T


@pytest.mark.parametrize(
    ("angles", "expected"),
    [((0, 0), (-10, 15)), ((90, 0), (-10, -5)), ((180, 0), (-10, -15)), ((0, 90), (5, 15))],
)
def test_a_lesion_is_seen_on_its_own_side_and_at_its_own_size(angles, expected):
    """It lies 10 mm superior, 5 mm anterior and 15 mm to the patient's left."""
    lesion = surface_of(ball(6, (10, -5, 15))), shades_of((1, 0, 0), 1)
    brain = surface_of(ball(28), 2), shades_of((0.7, 0.7, 0.7), 0.1)
    picture = render([brain, lesion], eye_axes(*angles), CENTRE, REACH)
    red = np.argwhere(picture[..., 0] - picture[..., 1] > 45) / PIXELS_A_MM
    np.testing.assert_allclose(red.mean(axis=0) - REACH, expected, atol=0.6)
    assert np.sqrt(len(red) / np.pi) / PIXELS_A_MM == pytest.approx(6, abs=0.8)


def test_the_nearer_of_two_hides_the_other_and_one_voxel_shows():
    front = surface_of(ball(5, (0, -10, 0))), shades_of((1, 0, 0), 1)
    back = surface_of(ball(0.5, (0, 10, 0))), shades_of((0, 0, 1), 1)
    middle = (REACH * PIXELS_A_MM,) * 2
    for azimuth, channel in ((0, 0), (180, 2)):
        assert (
            render([back, front], eye_axes(azimuth, 0), CENTRE, REACH)[middle].argmax() == channel
        )
