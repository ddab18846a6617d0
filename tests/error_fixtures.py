"""A case whose errors are blocks of known size, and results made of plain label maps."""

import numpy as np
from model_fixtures import write_case

from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.regions import REGIONS
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import ModelRecord, Settings
from napari_pbnn.uncertainty.push_forward import PushForward

SHAPE = (12, 40, 60)
OEDEMA, NECROSIS, ENHANCING = 1, 2, 3  # In how many regions a voxel lies.


def case_of(truth, name="blocks", seed=0):
    image = np.pad(np.random.default_rng(seed).uniform(1, 2, np.subtract(truth.shape, 2)), 1)
    case = Case(name, dict.fromkeys(SEQUENCES, image), Geometry.plain(truth.shape))
    return case.with_truth({region: truth > depth for depth, region in enumerate(REGIONS)})


def result_of(case, called, hesitant=False, regions=REGIONS, name="blocks"):
    """Two equal samples, whose probabilities are 0.6 or 0.4 where `hesitant`, and else 1 or 0."""
    statistics = {}
    for depth, region in enumerate(regions):
        probability = np.where(hesitant, 0.4 + 0.2 * (called > depth), called > depth)
        statistics[region] = PushForward.of_samples(case.brain, np.float32([probability] * 2))
    model = ModelRecord(name, name.encode().hex().ljust(64, "0"))
    return Result(case, statistics, model, Settings(samples=2, method="posterior"), "cpu")


def blocks():
    """The truth, a prediction with each kind of error, and where that hesitates."""
    truth, hesitant = np.zeros(SHAPE, np.uint8), np.zeros(SHAPE, bool)
    truth[2:10, 4:24, 4:24] = OEDEMA
    truth[3:9, 8:18, 8:18] = ENHANCING
    called = truth.copy()
    called[2:10, 4:24, 20:24] = 0  # A missed margin of 640 voxels,
    called[2:10, 3, 4:20] = OEDEMA  # a thin over-called rim of 128,
    called[3:9, 8:13, 8:18] = OEDEMA  # 300 enhancing voxels that are called oedema,
    truth[4:8, 30:35, 40:45] = NECROSIS  # a missed lesion of 100,
    truth[5, 20, 50:52] = OEDEMA  # a speck of 2, which is no lesion,
    called[4:7, 5:11, 44:54] = ENHANCING  # and a hesitant false lesion of 180.
    hesitant[4:7, 5:11, 44:54] = True
    return truth, called, hesitant


def write_two_models(folder):
    """Write the scans of two cases, and saved results of the models "faulty" and "better".

    "better" has only the false lesion in case one. In case two it is "faulty" that is right, and
    "better" has only the missed margin.
    """
    truth, called, hesitant = blocks()
    false, short = np.where(hesitant, called, truth), truth.copy()
    short[2:10, 4:24, 20:24] = 0
    for seed, (name, both) in enumerate({"one": (called, false), "two": (truth, short)}.items()):
        case = case_of(truth, name, seed)
        write_case(case, folder / "scans" / name)
        for model, mask in zip(("faulty", "better"), both, strict=True):
            result_of(case, mask, hesitant & (mask != truth), name=model).save(
                folder / model / name
            )
    return folder / "faulty", folder / "better", "--scans", folder / "scans"
