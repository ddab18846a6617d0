"""How much the default sampler's short cuts cost, against a long exact reference.

    python benchmarks/fidelity.py CASE... [--model M] [--slices 4] [--device D]

Each case gets a small second lesion in the other hemisphere, and one of the slices passes
through it. The cases need a truth, from which that lesion is made.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn import Case, Model, Result, load_model, read_case
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.sampler import Sampler

REFERENCE_SEED = 1000


def finish_slices(sampler: Sampler, slices: Sequence[int]) -> Result:
    """Sample these slices alone, as the viewer would if its user scrolled from one to the next."""
    result = sampler.result

    def focus() -> int | None:
        missing = result.push_forward.missing
        return next((i for i in slices if missing(i, result.settings.samples)), None)

    for _ in sampler.run(focus):
        if focus() is None:
            break
    return result


def with_second_lesion(case: Case, radius_mm: float = 5) -> tuple[Case, NDArray[np.bool_]]:
    """Blend in a ball of the tumour's median intensities, deep in the brain and far from it."""
    coarse = (slice(None, None, 4),) * 3
    deep = ndimage.distance_transform_edt(case.brain[coarse]) > 5
    distance = ndimage.distance_transform_edt(~case.truth[coarse]) * deep
    centre = 4 * np.array(np.unravel_index(distance.argmax(), distance.shape))
    offsets = np.ix_(
        *(np.arange(n, dtype="f4") - c for n, c in zip(case.brain.shape, centre, strict=True))
    )
    blend = ((radius_mm - np.sqrt(sum(axis**2 for axis in offsets))) / 2 + 0.5).clip(0, 1)
    sequences = {
        name: image + blend * (np.median(image[case.truth]) - image)
        for name, image in case.sequences.items()
    }
    return replace(case, sequences=sequences), blend > 0.5


@dataclass(frozen=True)
class Comparison:
    """Maps as (mean or deviation, voxel) for the reference, with a leading seed for the others."""

    reference: NDArray[np.float32]
    exact: NDArray[np.float32]
    default: NDArray[np.float32]

    def within(self, voxels: NDArray[np.bool_]) -> "Comparison":
        return Comparison(*(m[..., voxels] for m in (self.reference, self.exact, self.default)))

    def error_ratios(self) -> NDArray[np.float64]:
        """The default's RMS error over the exact run's, where the deviation exceeds 0.02."""
        varying = self.within(self.reference[1] > 0.02)
        default, exact = (
            np.sqrt(np.mean((run - varying.reference) ** 2, axis=(0, 2), dtype=np.float64))
            for run in (varying.default, varying.exact)
        )
        return default / exact

    def lost_share(self) -> float:
        """Of the voxels whose deviation exceeds 0.05, the share that come out below 0.01."""
        return float(np.mean(self.default[:, 1, self.reference[1] > 0.05] < 0.01))

    def __str__(self) -> str:
        if not (self.reference[1] > 0.05).any():
            return "no voxel's deviation exceeds 0.05"
        mean, deviation = self.error_ratios()
        return (
            f"error ratio {mean:.3f} (mean), {deviation:.3f} (deviation) over "
            f"{np.sum(self.reference[1] > 0.02)} voxels; lost {self.lost_share():.4%}"
        )


def compare(
    case: Case, model: Model, slices: Sequence[int], *, seeds: int, reference: int, device: str
) -> Comparison:
    def maps(**settings: int) -> NDArray[np.float32]:
        result = finish_slices(Sampler(case, model, Settings(**settings), device=device), slices)
        return np.stack([result.probability[slices].ravel(), result.uncertainty[slices].ravel()])

    return Comparison(
        maps(samples=reference, seed=REFERENCE_SEED, exact=True),
        np.stack([maps(seed=seed, exact=True) for seed in range(seeds)]),
        np.stack([maps(seed=seed) for seed in range(seeds)]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--model", default="default")
    parser.add_argument("--slices", type=int, default=4, help="spread evenly, besides the lesion's")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--reference", type=int, default=600, help="the reference's samples")
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    model = load_model(given.model)
    everywhere, lesions = [], []
    for path in given.cases:
        case, lesion = with_second_lesion(read_case(path))
        present = np.flatnonzero(case.brain.any(axis=(1, 2)))
        even = present[((np.arange(given.slices) + 1) * len(present)) // (given.slices + 1)]
        slices = sorted({*even.tolist(), int(lesion.sum(axis=(1, 2)).argmax())})
        found = compare(
            case, model, slices, seeds=given.seeds, reference=given.reference, device=given.device
        )
        print(f"{case.name}, slices {slices}: {found}", flush=True)
        everywhere.append(found)
        lesions.append(found.within(ndimage.binary_dilation(lesion[slices], iterations=4).ravel()))
    for name, parts in (("All", everywhere), ("Second lesions", lesions)):
        columns = zip(*((p.reference, p.exact, p.default) for p in parts), strict=True)
        print(f"{name}: {Comparison(*(np.concatenate(maps, axis=-1) for maps in columns))}")


if __name__ == "__main__":
    main()
