"""How far a run's numbers still depend on its number of samples."""

from dataclasses import dataclass

import numpy as np

from napari_pbnn.runs.settings import IMPORTED, ModelRecord, Settings
from napari_pbnn.uncertainty.push_forward import WHOLE_BRAIN_DRAWS, PushForward

_WORTH_MORE = 0.02


@dataclass(frozen=True)
class Convergence:
    """What was approximated, and whether more samples would help.

    Attributes
    ----------
    least_samples
        Samples that every brain voxel has had.
    fully_sampled_share
        Share of the brain that has had them all.
    could_change_ml
        Volume, still being sampled, whose mean lies within two standard errors of the threshold.
        Draws are independent, so the standard error is the deviation over the root of the count.
    more_samples_would_help
        That volume is over 2% of the prediction's, or there are too few samples to tell.
    """

    least_samples: int
    fully_sampled_share: float
    could_change_ml: float
    more_samples_would_help: bool
    approximation: str
    advice: str


def convergence(
    stats: PushForward,
    settings: Settings,
    model: ModelRecord,
    device: str,
    *,
    threshold: float,
    voxel_ml: float,
) -> Convergence:
    """Judge one region of a run."""
    box, finished = stats.box, stats.finished(settings.samples)
    imported = settings.method == IMPORTED
    counts = stats.count[box][stats.brain[box]]
    least, share = int(counts.min()), float(np.mean(counts == settings.samples))
    error = stats.deviation[box] / np.float32(np.sqrt(settings.samples))
    close = np.abs(stats.mean[box] - threshold) < 2 * error
    close &= stats.count[box] == settings.samples
    close_ml = int(np.count_nonzero(close)) * voxel_ml

    if not finished:
        approximation = "Unfinished: parts of the brain still lack samples."
    elif imported:
        kind = "mask" if model.masks_only else "probability map"
        approximation = (
            f"Read from {settings.samples} {kind}{'s' * (settings.samples > 1)}, not sampled."
        )
    elif least == settings.samples:
        approximation = f"Every brain voxel had all {settings.samples} samples."
    else:
        approximation = (
            f"The {share:.0%} of the brain that varies most had all {settings.samples} samples; "
            f"the rest had settled after at least {least}."
        )
    if device.startswith("cuda") and not settings.exact:
        approximation += " The network ran in half precision."

    if imported:
        helps, advice = False, "Imported predictions have no more samples to give."
    elif settings.method in ("deterministic", "ensemble"):
        helps, advice = False, "This method has no more samples to give."
    elif not finished or settings.samples < WHOLE_BRAIN_DRAWS:
        helps, advice = True, "More samples would help: there are too few to judge by."
    else:
        helps = bool(close.sum() > _WORTH_MORE * np.count_nonzero(stats.mean[box] > threshold))
        outlook = "More samples would help" if helps else "More samples would change little"
        advice = f"{outlook}: {close_ml:.1f} mL could still cross the threshold."
    return Convergence(least, round(share, 4), round(close_ml, 3), helps, approximation, advice)
