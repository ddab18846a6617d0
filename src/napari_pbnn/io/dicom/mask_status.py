"""Whether a mask was edited and approved, in the words that its DICOM objects carry."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class MaskStatus:
    """What a reader has done to a mask. `approved_by` is empty for a draft."""

    edited: bool = False
    approved_by: str = ""

    @property
    def words(self) -> str:
        """Short enough for a series' description."""
        if self.approved_by:
            return "edited and approved" if self.edited else "approved unedited"
        return "edited draft" if self.edited else "unedited draft"

    @property
    def sentence(self) -> str:
        edited = "A reader edited the mask." if self.edited else "No reader edited the mask."
        approval = f"Approved by {self.approved_by}." if self.approved_by else "It is a draft."
        return f"{edited} {approval}"

    @property
    def person_name(self) -> str | None:
        """`approved_by` as one family name, without DICOM's separators."""
        name = re.sub(r"[\\=^\s]+", " ", self.approved_by).strip()[:60]
        return f"{name}^" if self.approved_by else None
