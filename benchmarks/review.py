"""How long a review takes to list, to rank, and to open a case. Needs no Qt.

    python benchmarks/review.py list             # 1,000 cases, whose files hold noise
    python benchmarks/review.py rank COHORT      # the provisional pass, from an empty cache
    python benchmarks/review.py open RESULTS     # finished cases, in a process without torch

The store and the cache are temporary, and nothing is written into the folder given.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_pbnn.io.options import ReadOptions
from napari_pbnn.review.queue import Queue
from napari_pbnn.review.session import Review
from napari_pbnn.runs.run import Run
from napari_pbnn.sampling.starting import sampler_for


def timed(what: str, work: Callable[[], Any]) -> Any:
    wall, processor = time.perf_counter(), time.process_time()
    value = work()
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    print(f"{what}: {wall:.2f} s ({processor:.2f} s of processor time)", flush=True)
    return value


def listing(scratch: Path, count: int) -> None:
    for number in range(count):
        folder = scratch / "scans" / f"case_{number:05}"
        folder.mkdir(parents=True)
        for role in ("t1", "t1ce", "t2", "flair", "seg"):
            (folder / f"{folder.name}_{role}.nii.gz").write_bytes(os.urandom(20_000))
    timed(f"{count} cases listed for the first time", lambda: Review.open(scratch / "scans").rows())
    review = timed("listed again", lambda: Review.open(scratch / "scans"))
    timed("rows", review.rows)
    timed("sorted", lambda: review.sort("name"))


def ranking(review: Review, device: str) -> None:
    def rank() -> None:
        for update in Queue(review, sampler_for(review.run, device)).run():
            if update and update.changed and all(r.status != "waiting" for r in review.rows()):
                return

    began = time.perf_counter()
    timed(f"{len(review.rows())} cases ranked at {review.run.quick.samples} samples", rank)
    minutes = (time.perf_counter() - began) / 60 / len(review.rows())
    print(f"40 such cases: {40 * minutes:.1f} min")
    for row in review.rows():
        print(
            row.name,
            row.status,
            row.figures and row.figures.whole.expected_dice,
            row.dice,
            row.cause,
        )


def opening(review: Review) -> None:
    for _ in Queue(review, sampler_for(review.run)).run():
        pass
    for row in review.rows():
        timed(f"{row.name} opened", lambda key=row.key: review.load(key))
    print("torch was imported" if "torch" in sys.modules else "torch was never imported")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=("list", "rank", "open"))
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--cases", type=int, default=1000, help="how many to list")
    parser.add_argument("--only", help="a pattern of the cases' names")
    parser.add_argument("--model", default="default")
    parser.add_argument("--device", default="cpu")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NAPARI_PBNN_CACHE"] = scratch
        if asked.part == "list":
            return listing(Path(scratch), asked.cases)
        if asked.folder is None:
            parser.error(f"{asked.part} needs a folder")
        review = Review.open(
            asked.folder,
            run=Run(model=asked.model),
            options=ReadOptions(only=asked.only),
            store=Path(scratch, "review.sqlite"),
        )
        return ranking(review, asked.device) if asked.part == "rank" else opening(review)


if __name__ == "__main__":
    main()
