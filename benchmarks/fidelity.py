"""The sampling error of 100 samples, by default and with --exact, against a long exact run.

    python benchmarks/fidelity.py CASE... [--model M ...] [--slices 3] [--device D]

It compares slices spread over the tumour. Each case gets a small second lesion far from that, and
one more slice passes through it. The cases need a truth, from which that lesion is made.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn import Case, Model, Result, load_model, read_case
from napari_pbnn.progress import to_the_end
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.devices import choose_device, on_device
from napari_pbnn.sampling.sampler import RunningMoments, Sampler, predictor_for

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

    def errors(self) -> NDArray[np.float64]:
        """RMS errors as (default or exact, mean or deviation). They include the reference's own."""
        runs = np.stack([self.default, self.exact])
        return np.sqrt(np.mean((runs - self.reference) ** 2, axis=(1, 3), dtype=np.float64))

    def error_ratios(self) -> NDArray[np.float64]:
        """The default's RMS error over the exact run's, where the deviation exceeds 0.02."""
        default, exact = self.within(self.reference[1] > 0.02).errors()
        return default / exact

    def lost_share(self) -> float:
        """Of the voxels whose deviation exceeds 0.05, the share that come out below 0.01."""
        return float(np.mean(self.default[:, 1, self.reference[1] > 0.05] < 0.01))

    def __str__(self) -> str:
        if not (self.reference[1] > 0.05).any():
            return "no voxel's deviation exceeds 0.05"
        errors, ratios = self.errors()[0], self.error_ratios()
        return (
            f"RMS error {errors[0]:.5f} (mean), {errors[1]:.5f} (deviation); {ratios[0]:.2f} and "
            f"{ratios[1]:.2f} times --exact's over {np.sum(self.reference[1] > 0.02)} voxels; "
            f"lost {self.lost_share():.2%}"
        )


def exact_maps(
    case: Case, model: Model, slices: Sequence[int], settings: Settings, device: str
) -> NDArray[np.float32]:
    """Give these slices every draw. The maps are (region, mean or deviation, brain voxel)."""
    settings = settings.for_model(model.card, model.name)
    predictor, tables = predictor_for(case, model, settings, choose_device(device)), []

    def steps() -> Iterator[None]:
        for group in [[index] for index in slices] if predictor.flat else [list(slices)]:
            moments = RunningMoments()
            for _, logits in predictor.batches(group, case.brain[group], range(settings.samples)):
                if logits is not None:
                    moments.add(logits)
                yield
            tables.append(moments.table())

    to_the_end(on_device(predictor.device, steps()))
    mean, squares, _ = np.concatenate(tables, axis=1)
    return np.stack([mean.T, np.sqrt(squares.T / (settings.samples - 1))], axis=1)


def compare(
    case: Case, model: Model, slices: Sequence[int], *, seeds: int, reference: int, device: str
) -> dict[str, Comparison]:
    """By region, the runs over the brain voxels of these slices."""

    def default_maps(settings: Settings) -> list[list[NDArray[np.float32]]]:
        result = finish_slices(Sampler(case, model, settings, device=device), slices)
        return [
            [each[slices][case.brain[slices]] for each in (stats.mean, stats.deviation)]
            for stats in result.statistics.values()
        ]

    runs = [Settings(seed=seed) for seed in range(seeds)]
    by_region = zip(
        exact_maps(case, model, slices, Settings(samples=reference, seed=REFERENCE_SEED), device),
        np.stack([exact_maps(case, model, slices, run, device) for run in runs], axis=1),
        np.stack([default_maps(run) for run in runs], axis=1),
        strict=True,
    )
    return {r: Comparison(*maps) for r, maps in zip(model.card.regions, by_region, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--model", action="append", help="a name or a file; repeat it to compare")
    parser.add_argument("--slices", type=int, default=3, help="besides the second lesion's")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--reference", type=int, default=400, help="the reference's samples")
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    options = {"seeds": given.seeds, "reference": given.reference, "device": given.device}
    models = {name: load_model(name) for name in given.model or ["default"]}
    pooled: dict[tuple[str, str], list[Comparison]] = defaultdict(list)
    for path in given.cases:
        case, lesion = with_second_lesion(read_case(path))
        present = np.flatnonzero(case.truth.any(axis=(1, 2)))
        even = present[((np.arange(given.slices) + 1) * len(present)) // (given.slices + 1)]
        slices = sorted({*even.tolist(), int(lesion.sum(axis=(1, 2)).argmax())})
        near = ndimage.binary_dilation(lesion[slices], iterations=4)[case.brain[slices]]
        for name, model in models.items():
            found = compare(case, model, slices, **options)
            print(f"{name}, {case.name}, slices {slices}: {found['whole']}", flush=True)
            for part, each in (found | {"second lesions": found["whole"].within(near)}).items():
                pooled[name, part].append(each)
    print("Over all cases:")
    for (name, part), parts in pooled.items():
        columns = zip(*((p.reference, p.exact, p.default) for p in parts), strict=True)
        together = Comparison(*(np.concatenate(maps, axis=-1) for maps in columns))
        print(f"  {name}, {part}: {together}")


if __name__ == "__main__":
    main()
