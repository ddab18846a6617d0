"""Signs of surgery, on a ball of tissue with a lesion whose make-up is known."""

from dataclasses import replace

import numpy as np
import pytest

from napari_pbnn import Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.runs.folder import read_state
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.saving import STATE_FILE, write_state
from napari_pbnn.runs.settings import ModelRecord, Settings
from napari_pbnn.uncertainty.push_forward import PushForward

SHAPE = (84, 84, 84)
FLUID = {"t1": 30, "t1ce": 30, "t2": 220, "flair": 20}


def ball(column, radius, row=42):
    z, y, x = np.indices(SHAPE, sparse=True)
    return (z - 42) ** 2 + (y - row) ** 2 + (x - column) ** 2 <= radius**2


def result_of(lesion, core, fluid=False, blood=False):
    brain, rng = ball(42, 38), np.random.default_rng(0)
    images = {
        n: np.where(fluid, v, 100 + 8 * rng.standard_normal(SHAPE, "f4")) for n, v in FLUID.items()
    }
    images["t1"] = np.where(blood, 200, images["t1"])
    images = {name: (image * brain).astype("f4") for name, image in images.items()}
    case = Case("ball", images, Geometry.plain(SHAPE))
    masks = {"whole": lesion, "core": core & lesion}
    statistics = {n: PushForward.of_samples(brain, m[None].astype("f4")) for n, m in masks.items()}
    return Result(case, statistics, ModelRecord("m", "0" * 64), Settings(samples=1), "cpu")


def warned(result):
    return " ".join(each.message for each in result.warnings if each.code == "post-treatment")


@pytest.mark.parametrize(
    ("lesion", "core", "changes", "sign"),
    [
        (ball(70, 22), False, {"fluid": ball(72, 13)}, "cavity"),
        (ball(63, 22), ball(63, 13), {"fluid": ball(63, 13)}, None),  # a cyst under the cortex
        (ball(55, 12, row=22), False, {"fluid": ball(72, 13)}, None),  # a sulcus beside a tumour
        (ball(55, 16), ball(55, 7), {"blood": ball(55, 5)}, "blood"),
        (ball(55, 20), ball(55, 16), {"blood": ball(55, 5)}, None),  # a tumour that has bled
    ],
)
def test_surgery_is_told_from_what_untreated_tumours_show(lesion, core, changes, sign):
    message = warned(result_of(lesion, core, **changes))
    assert sign in message if sign else not message


def test_it_withholds_the_read_outs_also_without_the_images_and_at_any_threshold(tmp_path):
    result = result_of(ball(70, 22), False, fluid=ball(72, 13))
    write_state(result, tmp_path / STATE_FILE)
    for each in (result, result.at(0.9), read_state(tmp_path)):
        assert "after surgery" in each.assessment().withheld
    assert not warned(replace(result, case=replace(result.case, synthetic=True)))
