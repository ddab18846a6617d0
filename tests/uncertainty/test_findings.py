import numpy as np
import pytest
from scipy import special

from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.uncertainty.findings import find, uncalibrated_risk

SHAPE = (44, 50, 90)
CASE = Case("block", dict.fromkeys(SEQUENCES, np.ones(SHAPE)), Geometry.plain(SHAPE))
POINTS = np.moveaxis(np.indices(SHAPE), 0, -1)


def distance(*centre):
    return np.linalg.norm(POINTS - centre, axis=-1)


def tumour(radius=14):
    """A ball on the patient's left, with an even ring of doubt."""
    depth = radius - distance(22, 25, 65)
    return depth > 0, special.expit(-abs(depth)).astype(np.float32)


@pytest.mark.parametrize("radius", [7, 14, 20])
def test_an_even_ring_of_doubt_is_never_one_finding(radius):
    prediction, doubt = tumour(radius)
    findings = find(CASE, prediction, doubt)
    voxels = np.concatenate([finding.voxels for finding in findings])
    assert (len(findings), len(np.unique(voxels))) == (5, len(voxels))
    assert max(len(finding.voxels) for finding in findings) < 0.35 * (doubt > 0.2).sum()
    assert [f.score for f in findings] == sorted((f.score for f in findings), reverse=True)
    for finding in findings:
        mask = finding.mask(SHAPE)
        assert (finding.kind, mask[finding.voxel]) == ("margin", True)
        assert finding.volume_ml == pytest.approx(mask.sum() / 1000)
        assert finding.score == pytest.approx(doubt[mask].sum() / 1000, abs=1e-3)


def test_thick_doubt_leads_and_small_foci_are_not_crowded_out():
    prediction, doubt = tumour()
    doubt[distance(22, 39, 65) < 7] = 0.45
    missed, speck, sure = (
        distance(10, 10, 15) < 3,
        distance(30, 30, 44) < 3,
        distance(35, 9, 20) < 4,
    )
    doubt[missed], doubt[speck] = 0.15, 0.7
    first, *rest = find(CASE, prediction | speck | sure, doubt)
    assert (first.kind, first.side) == ("margin", "left")
    assert distance(22, 39, 65)[first.voxel] < 3
    assert [(finding.kind, finding.side, finding.voxel) for finding in rest[4:]] == [
        ("over-call", "midline", (30, 30, 44)),
        ("spot", "right", (10, 10, 15)),
        ("spot", "right", (35, 9, 20)),
    ]


def test_without_a_prediction_or_without_doubt():
    nothing, none = np.zeros(SHAPE, bool), np.zeros(SHAPE, np.float32)
    assert find(CASE, nothing, uncalibrated_risk(none, nothing)) == []
    assert find(CASE, tumour()[0], none) == []
    faint = np.where(distance(20, 20, 20) < 5, np.float32(0.35), 0)
    (finding,) = find(CASE, nothing, uncalibrated_risk(faint, nothing))
    assert (finding.kind, finding.voxel) == ("spot", (20, 20, 20))


@pytest.mark.parametrize(
    ("radius", "beside_a_tumour", "label"),
    [
        (6, True, "Small separate spot"),
        (6.5, True, "Possible second lesion"),
        (6.5, False, "Possible lesion"),
    ],
)
def test_only_a_focus_of_a_millilitre_is_called_a_lesion(radius, beside_a_tumour, label):
    doubt = np.where(distance(10, 10, 15) < radius, np.float32(0.3), 0)
    (finding,) = find(CASE, tumour()[0] & beside_a_tumour, doubt)
    assert (finding.label, finding.volume_ml >= 1) == (label, radius > 6)
