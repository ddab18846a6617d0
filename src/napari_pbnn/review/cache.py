"""What a review keeps in the cache, so that a case opens at once."""

from napari_pbnn.io.case_record import case_from_record
from napari_pbnn.review.figures import Figures
from napari_pbnn.review.opened import Opened
from napari_pbnn.runs import cache
from napari_pbnn.runs.cache import Fields
from napari_pbnn.runs.folder import result_from_record
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.saving import view_record


class Cache(cache.Cache):
    """An entry is a record of read-outs, which names the records of its case and its samples."""

    def put_readouts(self, entry: str, opened: Opened, case: str, samples: str) -> Figures:
        """Keep what takes seconds to read off a result whose case and samples are here already."""
        fields, arrays = opened.to_record()
        fields["figures"]["entry"] = entry
        fields |= {
            "records": {"case": case, "samples": samples},
            "view": view_record(opened.source),
        }
        self.put(entry, fields, arrays)
        return Figures.from_json(fields["figures"])

    def figures(self, entry: str) -> Figures | None:
        return self.get(entry, lambda record, _: Figures.from_json(record["figures"]))

    def open(self, entry: str) -> Opened | None:
        """If any part of the entry is missing or damaged, it is deleted and this gives None."""
        return self.get(
            entry, lambda own, arrays: Opened.from_record(self._result(own), own, arrays)
        )

    def _result(self, record: Fields) -> Result:
        names, view = record["records"], record["view"]
        case = self.get(names["case"], case_from_record)
        result = case and self.get(
            names["samples"], lambda own, arrays: result_from_record(case, own | view, arrays)
        )
        if not result:
            raise KeyError(names)
        return result
