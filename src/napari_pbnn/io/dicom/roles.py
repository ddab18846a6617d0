"""Which of a study's series is which."""

from dataclasses import replace

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.data.sequences import SEQUENCE_LABELS, SEQUENCES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.ambiguous_input import SeveralCases, UnsettledRoles
from napari_pbnn.io.dicom.protocols import protocol_of
from napari_pbnn.io.dicom.role_evidence import propose
from napari_pbnn.io.dicom.series import stack
from napari_pbnn.io.dicom.studies import check_count, read_studies, sources_of
from napari_pbnn.io.roles import Assignment, chosen_scans
from napari_pbnn.io.source import CaseSource


def assign_series(source: CaseSource) -> Assignment:
    """Take roles from the options, a remembered answer or plain descriptions; else ask."""
    check_count(source.name, source.files)
    studies, damaged = read_studies(source.files)
    if len(studies) > 1:
        files = {study: sorted({f.file for f in frames}) for study, frames in studies.items()}
        raise SeveralCases(
            f"{source.name} mixes {len(studies)} DICOM studies. Open its folder alone, and choose "
            "one with --only.",
            [replace(each, options=source.options) for each in sources_of(files)],
        )
    series = stack(frame for frames in studies.values() for frame in frames)
    if not series:
        raise PbnnError(f"{source.name} holds no MR volume. Export the whole study again.")
    scans = [each.scan for each in series]
    protocol = protocol_of(series)
    proposal, in_doubt = propose(series)
    remembered = protocol.recall() if protocol else {}
    likely = remembered or {role: each.scan for role, each in proposal.items()}
    chosen = chosen_scans(source, scans)
    options = source.options
    unconfirmed = {
        role: scan
        for role, scan in likely.items()
        if role not in options.chosen and scan not in chosen.values()
    }
    roles = unconfirmed | chosen
    lacking = sum(role not in roles for role in SEQUENCES)
    doubtful = in_doubt - options.chosen.keys() and not (remembered or options.confirm_roles)
    if len(scans) >= 3 and (doubtful or lacking > 1):
        lines = [
            f"  {SEQUENCE_LABELS[role]}: {roles[role].label if role in roles else 'not found'}"
            for role in SEQUENCES
        ] + [f"  unused: {scan.label}" for scan in scans if scan not in roles.values()]
        raise UnsettledRoles(
            f"The series of {source.name} need confirming. Their headers suggest:\n"
            + "\n".join(lines)
            + "\nIf that is right, add --confirm-roles, and it is remembered for this protocol. "
            "If not, give series numbers with --t1 --t1ce --t2 --flair.",
            replace(source, display_id=next(iter(studies)).display_id),
            scans,
            roles,
            protocol,
        )
    if options.confirm_roles and protocol and lacking <= options.allow_missing:
        protocol.remember(roles)
    assignment = Assignment(scans, roles, [], next(iter(studies)).display_id, protocol)
    if damaged:
        message = (
            f"{len(damaged)} of the study's DICOM files could not be read, so a series may lack "
            "its first or last slices. Export the study again."
        )
        assignment.warnings.append(CaseWarning("damaged-files", message))
    return assignment
