"""Use the windows at random, and check that nothing crashes, goes stale or grows.

    python benchmarks/soak.py dock                   # 100 switches among small phantoms
    python benchmarks/soak.py review --seed 1
    python benchmarks/soak.py dock --cases FOLDER --switches 8   # scans or saved results

Each switch of case is followed by three random steps: runs, cancels, layouts, regions, clicks,
rulers, comparisons and deletions. After every step the layers, the painted panes, the surfaces in
3-D, the measures and the comparison are checked against the case's result.

The seed fixes the steps, but not how far the workers are when each lands. It exits with an error at
the first fault, and also if one of those views was never there to be checked.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pbnn.viewer.screen import has_screen, start_virtual_screen

if TYPE_CHECKING:
    from soaking.steps import Held, Soak

_MEASUREMENTS = 5
_MOST_CASES = {"dock": 1, "review": 3}  # A review keeps the next case, and the one just left.
_MOST_GROWTH = 0.05


def write_phantoms(folder: Path, count: int = 6) -> list[Path]:
    """Thin phantoms of different shapes. The second lacks its truth, and the third its T1."""
    import nibabel as nib
    import numpy as np

    from napari_pbnn.data.phantom import phantom

    for seed in range(count):
        case, name = phantom(seed, small=True), f"case_{seed}"
        middle = int(np.clip(case.truth.sum(axis=(1, 2)).argmax(), 8, 18))
        box = np.s_[middle - 6 - seed % 3 : middle + 6, seed:, : 56 - seed]
        images = {**case.sequences, "seg": case.truth.astype(np.uint8)}
        (folder / name).mkdir(parents=True)
        for role in images.keys() - {{1: "seg", 2: "t1"}.get(seed)}:
            image = nib.Nifti1Image(images[role][box].T, np.diag([-1.0, -1.0, 1.0, 1.0]))
            nib.save(image, folder / name / f"{name}_{role}.nii.gz")
    return sorted(folder.iterdir())


def begin(kind: str, folder: Path, scratch: Path, seed: int, *, small: bool) -> "Soak":
    from soaking.dock import DockSoak
    from soaking.review import ReviewSoak

    from napari_pbnn.io.options import ReadOptions
    from napari_pbnn.review.session import Review
    from napari_pbnn.runs.run import Run
    from napari_pbnn.runs.settings import Settings
    from napari_pbnn.viewer.errors.dock import error_dock_of
    from napari_pbnn.viewer.review.window import ReviewWindow
    from napari_pbnn.viewer.window import LAPTOP, open_window, wait_until

    if kind == "dock":
        viewer, dock = open_window(LAPTOP, unattended=True)
        wait_until(lambda: dock.isVisible())
        samples = (1, 4, 8, 16) if small else (2,)
        dock.controller.configure(samples=samples[-1])
        cases = sorted(path for path in folder.iterdir() if path.is_dir())
        return DockSoak(error_dock_of(viewer), cases, samples, seed)
    review = Review.open(
        folder,
        reader="first",
        run=Run(settings=Settings(samples=12 if small else 2)),
        options=ReadOptions(allow_missing=True),
        store=scratch / "review.sqlite",
    )
    return ReviewSoak(ReviewWindow(review, size=LAPTOP), seed)


def faults_in(rows: "Sequence[Held]", kind: str) -> list[str]:
    """Growth is judged on the second half: until then napari's caches are still filling."""
    middle, last = rows[(len(rows) - 1) // 2], rows[-1]
    faults = {
        "Cases that were closed are still held.": any(r.cases > _MOST_CASES[kind] for r in rows),
        "Threads have grown.": last.threads > middle.threads,
        "Processes have grown.": last.processes > middle.processes,
        "Widgets have grown.": last.widgets > middle.widgets,
        "Memory has grown.": last.resident_mb > (1 + _MOST_GROWTH) * middle.resident_mb,
    }
    return [fault for fault, found in faults.items() if found]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("window", choices=_MOST_CASES)
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--switches", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    if not has_screen():
        start_virtual_screen()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        os.environ["NAPARI_CONFIG"] = str(scratch / "napari.yaml")
        os.environ["NAPARI_PBNN_CACHE"] = str(scratch / "cache")
        os.environ["NAPARI_PBNN_DATA"] = str(scratch / "data")
        os.environ["NAPARI_PBNN_CONFIG"] = str(scratch / "config")
        if not asked.cases:
            write_phantoms(scratch / "cases")
        folder = asked.cases or scratch / "cases"
        soak = begin(asked.window, folder, scratch, asked.seed, small=not asked.cases)
        print("| switches | resident MB | threads | processes | cases | layers | widgets |")
        print("| --- " * 7 + "|")
        rows, done, parts = [], 0, max(min(_MEASUREMENTS, asked.switches // 3), 1)
        for part in range(1, parts + 1):
            soak.run(asked.switches * part // parts - done, every_step=part == 1)
            done = asked.switches * part // parts
            rows.append(soak.measure())
            print("".join(f"| {each} " for each in (done, *rows[-1])) + "|", flush=True)
        for what, counts in (("Steps", soak.taken), ("Checks", soak.checked)):
            print(f"\n{what}:", ", ".join(f"{name} {n}" for name, n in counts.most_common()))
        soak.viewer.close()
    unseen = [f"No {name} were checked." for name in soak.CHECKS if not soak.checked[name]]
    sys.exit(" ".join(faults_in(rows, asked.window) + unseen) or 0)


if __name__ == "__main__":
    main()
