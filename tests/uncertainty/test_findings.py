import numpy as np
import pytest
from scipy import special

from napari_pbnn.data.case import Case
from napari_pbnn.data.corrections import Corrections
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.uncertainty.click_features import Scene
from napari_pbnn.uncertainty.findings import find, uncalibrated_risk

SHAPE = (44, 50, 90)
POINTS = np.moveaxis(np.indices(SHAPE), 0, -1)


def distance(*centre):
    return np.linalg.norm(POINTS - centre, axis=-1)


def tumour(radius=14):
    """A ball on the patient's left, with an even ring of doubt."""
    depth = radius - distance(22, 25, 65)
    return depth > 0, special.expit(-abs(depth)).astype(np.float32)


def findings_for(prediction, doubt, bright=None, region="whole", **more):
    """`bright` is what looks like tumour in the images."""
    image = 1 + np.random.default_rng(0).normal(0, 0.1, SHAPE)
    image += 0.8 * (prediction if bright is None else bright)
    images = {"t1": np.ones(SHAPE), "t1ce": np.ones(SHAPE), "t2": image, "flair": image}
    case = Case("block", images, Geometry.plain(SHAPE))
    return find(Scene(case, {region: prediction}, region), doubt, **more)


def test_findings_lie_on_one_side_say_which_and_are_told_apart():
    prediction, doubt = tumour()
    doubt *= 0.5
    lump = distance(22, 39, 65) < 7
    cap = prediction & (POINTS[..., 0] > 30)
    doubt[lump & ~prediction], doubt[cap] = 0.48, 0.45
    bright = (prediction | lump) & ~cap
    findings = findings_for(prediction, doubt, bright, place_of=lambda _: "left frontal")
    voxels = np.concatenate([finding.voxels for finding in findings])
    assert len(np.unique(voxels)) == len(voxels)
    assert len({(each.label, each.place) for each in findings}) == len(findings) <= 5
    assert [f.score for f in findings] == sorted((f.score for f in findings), reverse=True)
    for finding in findings:
        mask = finding.mask(SHAPE)
        assert mask[finding.voxel]
        assert set(prediction[mask]) == {not finding.adds}
        assert ("missed" if finding.adds else "over-called") in finding.label
        assert finding.volume_ml == pytest.approx(mask.sum() / 1000)
        assert finding.score == pytest.approx(doubt[mask].sum() / 1000, abs=1e-3)
    over, miss = sorted(findings[:2], key=lambda each: each.adds)
    assert over.describe().startswith("Possibly over-called tumour, left frontal, upper edge, ")
    assert miss.describe().startswith("Possibly missed tumour, left frontal, back edge, ")
    mended = miss.taken(over.taken(Corrections())).apply({"whole": np.flatnonzero(prediction)})
    wrong = np.setxor1d(mended["whole"], np.flatnonzero(bright))
    assert len(wrong) < 0.4 * np.count_nonzero(prediction != bright)


def test_small_foci_are_not_crowded_out():
    prediction, doubt = tumour()
    missed, speck = distance(10, 10, 15) < 3, distance(30, 30, 44) < 3
    doubt[missed], doubt[speck] = 0.15, 0.7
    findings = findings_for(prediction | speck | (distance(35, 9, 20) < 4), doubt)
    foci = [each for each in findings if each.kind not in ("miss", "over-call")]
    assert [(each.kind, each.adds, each.place, each.voxel) for each in foci] == [
        ("false-piece", False, "midline", (30, 30, 44)),
        ("spot", True, "right", (10, 10, 15)),
        ("separate-spot", False, "right", (35, 9, 20)),
    ]


def test_without_a_prediction_or_without_doubt():
    nothing, none = np.zeros(SHAPE, bool), np.zeros(SHAPE, np.float32)
    assert findings_for(nothing, uncalibrated_risk(none, nothing)) == []
    assert findings_for(tumour()[0], none) == []
    faint = np.where(distance(20, 20, 20) < 5, np.float32(0.35), 0)
    (finding,) = findings_for(nothing, uncalibrated_risk(faint, nothing))
    assert (finding.kind, finding.voxel) == ("spot", (20, 20, 20))


@pytest.mark.parametrize(("radius", "label"), [(6, "spot"), (6.5, "lesion")])
def test_only_a_focus_of_a_millilitre_is_called_a_lesion(radius, label):
    doubt = np.where(distance(10, 10, 15) < radius, np.float32(0.3), 0)
    (finding,) = findings_for(tumour()[0], doubt)
    assert (finding.label, finding.volume_ml >= 1) == (f"Possibly missed {label}", radius > 6)
