import io
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from skimage.color import rgb2lab

from napari_pbnn.plotting import palette
from napari_pbnn.plotting.slices import Fill, HeatMap, Outline, Ruler, Scan, View, picture, pixels

SHAPE = (60, 60, 60)
GRID = [slice(0, size) for size in SHAPE]
GREY = Scan(np.full(SHAPE, 0.5), (0, 1))


def drawn(axis, index, *layers):
    return pixels(picture(View.of_box(axis, index, GRID), layers, scale_bar=False)) / 255


def voxels_in(image, swatch):
    """Where the picture has that colour, in voxels from its top left corner."""
    found = np.argwhere(np.abs(image - to_rgb(swatch.colour)).max(axis=-1) < 0.2)
    return found * SHAPE[0] / len(image)


@pytest.mark.parametrize("kind", [Outline, Fill])
@pytest.mark.parametrize(("axis", "corner"), [(0, (10, 44)), (1, (14, 44)), (2, (14, 10))])
def test_every_plane_is_turned_as_a_radiologist_turns_it(kind, axis, corner):
    """What is superior, anterior and left lies at the top and right, or left if sagittal."""
    mask = np.zeros(SHAPE, bool)
    mask[40:46, 10:16, 44:50] = True
    image = drawn(axis, (42, 12, 46)[axis], GREY, kind(mask, palette.PREDICTION))
    found = voxels_in(image, palette.PREDICTION)
    assert found.min(axis=0) == pytest.approx(corner, abs=0.3)
    assert np.ptp(found, axis=0) == pytest.approx((6, 6), abs=0.4)


def test_a_heat_map_leaves_the_scan_visible_where_it_is_low():
    values = np.zeros(SHAPE)
    values[:, :, 30:] = 0.5
    image = drawn(0, 5, GREY, HeatMap(values, top=0.5))
    assert image[100, 100] == pytest.approx([0.5] * 3, abs=0.01)
    top = 0.35 * np.array(mpl.colormaps["plasma"](1.0)[:3]) + 0.65 * 0.5
    assert image[100, 340] == pytest.approx(top, abs=0.02)


def test_a_ruler_shows_its_length_as_text_and_only_in_its_own_slice():
    ruler = Ruler((20, 7, 10), (50, 7, 50))

    def svg(axis, index):
        content = io.StringIO()
        with mpl.rc_context({"svg.fonttype": "none"}):
            picture(View.of_box(axis, index, GRID), [GREY, ruler]).savefig(content, format="svg")
        return content.getvalue()

    assert ">50.0 mm<" in svg(1, 7)
    assert "50.0 mm" not in svg(1, 8) + svg(0, 20)
    assert drawn(1, 7, GREY, ruler)[178:183, 221:226].max() > 0.9  # The middle of the line.


# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
VISION = {
    "normal": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("vision", VISION)
def test_colours_that_share_a_picture_stay_apart(vision):
    def seen(colour):
        linear = np.array(VISION[vision]) @ np.array(to_rgb(colour)) ** 2.2
        return rgb2lab(linear.clip(0, 1) ** (1 / 2.2))

    p = palette
    groups = [
        [each.colour for each in group]
        for group in (
            (p.PREDICTION, p.CORRECTED, p.TRUTH, p.RULER),
            (p.PREDICTION, p.TRUTH, p.MISSED, p.OVERCALLED),
            (p.ADDED, p.REMOVED),
        )
    ]
    for group in (*groups, [*p.REGION_COLOURS.values(), p.TRUTH.colour, p.RULER.colour]):
        for first, second in combinations(group, 2):
            assert np.linalg.norm(seen(first) - seen(second)) > 18, (first, second)
