"""What a reader adds to a result that is sent: approval, an impression and rulers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.mask_status import MaskStatus
from napari_pbnn.review.approved import why_not_approved
from napari_pbnn.review.corrections import Ruler
from napari_pbnn.review.record import CaseRecord
from napari_pbnn.runs.result import Result


@dataclass(frozen=True)
class ReaderNotes:
    """`approved_by` is empty while the mask is a draft."""

    approved_by: str = ""
    impression: str = ""
    rulers: Sequence[Ruler] = ()

    @classmethod
    def of(cls, record: CaseRecord) -> Self:
        """Those of a reviewed case. It is refused unless its mask is approved as it now stands."""
        late = "it was corrected after its verdict" * record.corrected_after_verdict
        if why := why_not_approved(record) or late:
            raise PbnnError(f"{record.name} is not sent: {why}. Judge it as it stands.")
        return cls(record.reader, record.annotations.impression, record.rulers)

    def status(self, result: Result) -> MaskStatus:
        return MaskStatus(result.edited, self.approved_by)
