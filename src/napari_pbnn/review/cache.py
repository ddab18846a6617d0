"""What a review keeps in the cache, so that a case opens at once."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.io.case_record import case_from_record
from napari_pbnn.review.figures import Figures
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.strip import Strip
from napari_pbnn.runs import cache
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.cache import Arrays, Fields
from napari_pbnn.runs.cache import SetupError as Standstill  # noqa: F401 (TEMPORARY)
from napari_pbnn.runs.folder import result_from_record
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.saving import view_record
from napari_pbnn.uncertainty.findings import Finding


class Cache(cache.Cache):
    """An entry is a record of read-outs, which names the records of its case and its samples."""

    def put_readouts(self, entry: str, opened: Opened, case: str, samples: str) -> Figures:
        """Keep what takes seconds to read off a result whose case and samples are here already."""
        figures, where = Figures.of(opened, entry), opened.result.push_forward.brain
        parts = {each.name: getattr(opened.assessment, each.name) for each in fields(Assessment)}
        maps = {name: part for name, part in parts.items() if isinstance(part, np.ndarray)}
        if opened.doubt is not None and not opened.calibrated:
            maps["doubt"] = opened.doubt
        record = {
            "records": {"case": case, "samples": samples},
            "view": view_record(opened.result),
            "figures": asdict(figures),
            "assessment": {name: part for name, part in parts.items() if name not in maps},
            "findings": [asdict(finding) | {"voxels": None} for finding in opened.findings],
        }
        arrays = {
            **{f"map.{name}": _packed(values[where]) for name, values in maps.items()},
            **{f"finding.{n}": f.voxels.astype(np.uint32) for n, f in enumerate(opened.findings)},
        }
        self.put(entry, record, arrays)
        return figures

    def figures(self, entry: str) -> Figures | None:
        return self.get(entry, lambda record, _: Figures(**record["figures"]))

    def open(self, entry: str) -> Opened | None:
        """If any part of the entry is missing or damaged, it is deleted and this gives None."""
        return self.get(entry, lambda record, arrays: _opened(self._result(record), record, arrays))

    def _result(self, record: Fields) -> Result:
        names, view = record["records"], record["view"]
        case = self.get(names["case"], case_from_record)
        result = case and self.get(
            names["samples"], lambda own, arrays: result_from_record(case, own | view, arrays)
        )
        if not result:
            raise KeyError(names)
        return result


def _packed(values: NDArray[Any]) -> NDArray[Any]:
    return np.packbits(values) if values.dtype == bool else values


def _opened(result: Result, record: Fields, arrays: Arrays) -> Opened:
    shown, where = record["figures"]["shown"], result.push_forward.brain
    maps: dict[str, Any] = {}
    for name in arrays:
        if name.startswith("map."):
            if (values := arrays[name]).dtype == np.uint8:
                values = np.unpackbits(values, count=np.count_nonzero(where)).view(bool)
            whole = maps[name.removeprefix("map.")] = np.zeros(where.shape, values.dtype)
            whole[where] = values
    doubt = maps.pop("doubt", maps.get("error_risk"))
    findings = tuple(
        Finding(**_with_tuples(each) | {"voxels": arrays[f"finding.{number}"].astype(np.intp)})
        for number, each in enumerate(record["findings"])
    )
    assessment = Assessment(**_with_tuples(record["assessment"]) | maps)
    strip = Strip.of(result.case, result.prediction, doubt)
    return Opened(result, assessment, doubt, findings, strip, provisional=shown["provisional"])


def _with_tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(part) if isinstance(part, list) else part for name, part in record.items()}
