"""Which of a study's series is which."""

from collections.abc import Mapping
from dataclasses import replace

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.data.sequences import SEQUENCE_LABELS, SEQUENCES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.headers import read_segmentation
from napari_pbnn.io.dicom.protocols import protocol_of
from napari_pbnn.io.dicom.role_evidence import possible_roles, propose
from napari_pbnn.io.dicom.series import stack
from napari_pbnn.io.dicom.studies import check_count, read_studies, sources_of
from napari_pbnn.io.file_names import Name
from napari_pbnn.io.role_proposal import Proposal, propose_by_contrast
from napari_pbnn.io.scan import Scan
from napari_pbnn.io.source import CLOSE_CALL, CaseSource, SeveralCases, UnsettledRoles


class StudySeries:
    """The MR series of one study, known by their headers."""

    def __init__(self, source: CaseSource) -> None:
        check_count(source.name, source.files)
        studies, self._damaged = read_studies(source.files)
        if len(studies) > 1:
            files = {study: sorted({f.file for f in frames}) for study, frames in studies.items()}
            raise SeveralCases(
                f"{source.name} mixes {len(studies)} DICOM studies. Open its folder alone, and "
                "choose one with --only.",
                [replace(each, options=source.options) for each in sources_of(files)],
            )
        self._series = stack(frame for frames in studies.values() for frame in frames)
        if not self._series:
            raise PbnnError(f"{source.name} holds no MR volume. Export the whole study again.")
        self.display_id = next(iter(studies)).display_id
        self.source = replace(source, display_id=self.display_id)
        self.scans = [each.scan for each in self._series]
        self.protocol = protocol_of(self._series)
        images = {frame.file for frames in studies.values() for frame in frames}
        others = [*source.other_masks, *(file for file in source.files if file not in images)]
        found = {file: seg for file in others if (seg := read_segmentation(file))}
        self.masks = tuple(file for file in source.other_masks if file not in found)
        """The masks beside the study that are no DICOM objects."""
        self.segmentations = {
            file: Name("truth", ())
            for file, (study, drawn) in found.items()
            if drawn and study in studies
        }
        """The study's DICOM SEGs that people drew. What a program made is no truth."""

    def roles(self, chosen: Mapping[str, Scan]) -> dict[str, Scan]:
        """Complete the user's choice from a remembered answer or plain descriptions, or ask."""
        options = self.source.options
        proposal, ambiguous = propose(self._series)
        remembered = self.protocol.recall() if self.protocol else {}
        likely = remembered or {role: each.scan for role, each in proposal.items()}
        roles = {
            role: scan
            for role, scan in likely.items()
            if role not in options.chosen and scan not in chosen.values()
        } | dict(chosen)
        looks, close = Proposal({}) if remembered else self._by_contrast(roles)
        roles |= looks
        lacking = sum(role not in roles for role in SEQUENCES)
        doubtful = (ambiguous | looks.keys()) - options.chosen.keys()
        unsettled = doubtful and not (remembered or options.confirm_roles)
        if len(self.scans) >= 3 and (unsettled or lacking > 1):
            lines = [
                f"  {label}: {roles[role].label if role in roles else 'not found'}"
                for role, label in SEQUENCE_LABELS.items()
            ] + [f"  unused: {scan.label}" for scan in self.scans if scan not in roles.values()]
            raise UnsettledRoles(
                f"The series of {self.source.name} need confirming. "
                f"Their headers {'and contrast ' * bool(looks)}suggest:\n"
                + "\n".join(lines)
                + f"\n{CLOSE_CALL}" * close
                + "\nIf that is right, add --confirm-roles, and it is remembered for this "
                "protocol. If not, give series numbers with --t1 --t1ce --t2 --flair.",
                self.source,
                self.scans,
                roles,
                self.protocol,
                list(looks),
                close,
            )
        if options.confirm_roles and self.protocol and lacking <= options.allow_missing:
            self.protocol.remember(roles)
        return roles

    def _by_contrast(self, roles: Mapping[str, Scan]) -> Proposal:
        """Roles for the series of which the headers say too little, where a role is unfilled."""
        unfilled = set(SEQUENCES) - roles.keys() - self.source.options.chosen.keys()
        spare = {
            each.scan: possible
            for each in self._series
            if each.scan not in roles.values()
            if (possible := unfilled & possible_roles(each.acquisition))
        }
        known = {scan: {role} for role, scan in roles.items() if role in SEQUENCES}
        proposed, close = propose_by_contrast(known | spare if spare else {})
        return Proposal({role: scan for role, scan in proposed.items() if scan in spare}, close)

    def warnings(self, roles: Mapping[str, Scan]) -> list[CaseWarning]:
        """Warn of the damaged files that may belong to a series in use."""
        used = {each.frames[0].series_uid for each in self._series if each.scan in roles.values()}
        count = sum(not uid or uid in used for uid in self._damaged.values())
        message = (
            f"{count} of the study's DICOM files could not be read, so a series may lack "
            "its first or last slices. Export the study again."
        )
        return [CaseWarning("damaged-files", message)] if count else []
