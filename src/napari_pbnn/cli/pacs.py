"""`napari-pbnn pacs` and its commands."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.printing import progress, say, with_progress
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import is_wanted
from napari_pbnn.pacs.server import NO_KEYRING, PASSWORD, TOKEN, URL, Server, named_server

if TYPE_CHECKING:
    from napari_pbnn.pacs.archive import Archive
    from napari_pbnn.pacs.reader_notes import ReaderNotes
    from napari_pbnn.pacs.studies import ListedStudy
    from napari_pbnn.review.event_log import EventLog
    from napari_pbnn.review.record import CaseRecord
    from napari_pbnn.runs.result import Result

    Item = tuple[str, Callable[[], tuple[Result, ReaderNotes]]]

HELP = f"""Find and fetch studies in an archive, and send results back, over DICOMweb.

The address comes from --url, from {URL} or from the last login. A password comes from {PASSWORD}
and a token from {TOKEN}, or either from the keyring, where `pacs login` puts it.

\b
Examples:
  napari-pbnn pacs trial
  napari-pbnn pacs find --patient 4711
"""

Url = Annotated[str | None, typer.Option("--url", metavar="URL", help="The DICOMweb address.")]
User = Annotated[str | None, typer.Option("--user", metavar="NAME", help="Whom to log in as.")]
Patient = Annotated[
    str, typer.Option(metavar="TEXT", help="A whole ID, or how a name begins, family name first.")
]
Date = Annotated[
    str, typer.Option(metavar="DAYS", help="2024-01-31, today, or 2024-01-01..2024-01-31.")
]
Accession = Annotated[str, typer.Option(metavar="NUMBER", help="A whole accession number.")]
Study = Annotated[str, typer.Option(metavar="UID", help="A study's UID, as --json lists it.")]


def _archive(url: str | None, user: str | None) -> "Archive":
    from napari_pbnn.pacs.archive import Archive

    return Archive(named_server(url, user))


def _title(study: "ListedStudy") -> str:
    """Only a terminal is a screen. Redirected output is a log, and names no patient."""
    return study.title if sys.stdout.isatty() and sys.stderr.isatty() else study.folder


def find(
    url: Url = None,
    user: User = None,
    patient: Patient = "",
    date: Date = "",
    accession: Accession = "",
    study: Study = "",
    as_json: options.Json = False,
) -> None:
    """List the MR studies that match, the latest first.

    \b
    Examples:
      napari-pbnn pacs find --url https://pacs.example.org/dicom-web --patient 4711
      napari-pbnn pacs find --date 2024-01-01..2024-01-31 --json
    """
    from napari_pbnn.pacs.studies import Query

    with _archive(url, user) as archive:
        studies = archive.find(Query(patient, date, accession, study))
    if as_json:
        print(json.dumps([asdict(each) | {"folder": each.folder} for each in studies], indent=2))
    elif studies:
        rows = [list(studies[0].columns), *(list(each.columns.values()) for each in studies)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
    else:
        say("No MR study matches.")


def get(
    out: options.OutDir,
    url: Url = None,
    user: User = None,
    patient: Patient = "",
    date: Date = "",
    accession: Accession = "",
    study: Study = "",
    priors: Annotated[
        bool, typer.Option("--priors", help="Also fetch those patients' earlier studies.")
    ] = False,
    all_series: Annotated[
        bool, typer.Option("--all-series", help="Every MR series, and not just those needed.")
    ] = False,
    segmentations: Annotated[
        bool, typer.Option("--segmentations", help="Also fetch the studies' DICOM SEGs.")
    ] = False,
) -> None:
    """Fetch the studies that match, each into a folder of its own.

    What is there already is not fetched again. The folder is a worklist for `review`, which
    prepares raw scans by itself. For `predict`, run `prepare` on them first.

    \b
    Examples:
      napari-pbnn pacs get --accession A123 --priors --out scans
      napari-pbnn pacs get --date today --out today
    """
    from napari_pbnn.pacs.fetching import fetch_all
    from napari_pbnn.pacs.studies import Query

    with _archive(url, user) as archive:
        if not (studies := archive.find(Query(patient, date, accession, study))):
            raise PbnnError("No MR study matches.")
        earlier = [prior for each in studies if priors for prior in archive.priors(each)]
        wanted: list[ListedStudy] = list(dict.fromkeys([*studies, *earlier]))
        steps = fetch_all(archive, wanted, out, all_series=all_series, segmentations=segmentations)
        folders, skipped = with_progress("Fetching", steps)
    print("\n".join(f"{_title(each)} -> {folder}" for each, folder in folders.items()))
    say("These files name the patient. Raw scans need `napari-pbnn prepare` before `predict`.")
    if skipped:
        causes = "".join(f"\n  {_title(each)}: {why}" for each, why in skipped.items())
        raise PbnnError(f"{len(skipped)} of {len(wanted)} studies were not fetched:{causes}")


def send(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER", help="A saved result or a folder of them, or a reviewed folder."
        ),
    ],
    url: Url = None,
    user: User = None,
    approved_by: Annotated[
        str, typer.Option(metavar="NAME", help="Who has checked and approved the saved results.")
    ] = "",
    reader: options.Reader = None,
    only: Annotated[str | None, typer.Option(metavar="NAME", help=options.ONLY_HELP)] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write DICOM files, and send nothing.")
    ] = None,
) -> None:
    """Send masks, measures and error risk to the archive that holds their scans.

    Of a review, the cases that its reader has approved are sent. A saved result is sent as a draft,
    unless --approved-by names someone. Sending the same result again adds nothing.

    \b
    Examples:
      napari-pbnn pacs send results/case_1 --approved-by Ada
      napari-pbnn pacs send today --reader Ada
      napari-pbnn pacs send results --out dicom
    """
    from napari_pbnn.pacs import sending
    from napari_pbnn.pacs.connection import ArchiveError
    from napari_pbnn.pacs.matching import destination_of

    if out and url:
        raise PbnnError("Give either --url to send, or --out to write files.")
    server = None if out else named_server(url, user)
    items, failures = _to_send(source, reader, approved_by.strip(), only), []
    for name, load in items:
        try:
            result, notes = load()
            if out:
                place, lines = str(out), with_progress(name, sending.save(result, notes, out))
            elif server:
                with _archive(server.url, server.user) as archive:
                    filed = destination_of(archive, result.case)
                    place = f"{_title(filed.study)}, at {server.host}"
                    lines = with_progress(name, sending.send(archive, filed, result, notes))
            print("\n  ".join([f"{name} -> {place}", notes.status(result).sentence, *lines]))
        except PbnnError as error:
            if len(items) == 1 or isinstance(error, ArchiveError):
                raise
            failures.append(f"\n  {name}: {error}")
    if failures:
        raise PbnnError(f"{len(failures)} of {len(items)} failed:{''.join(failures)}")


def _to_send(source: Path, reader: str | None, approved_by: str, only: str | None) -> "list[Item]":
    """Each case's name, and how to get its result."""
    from napari_pbnn.pacs.reader_notes import ReaderNotes
    from napari_pbnn.review.event_log import EventLog
    from napari_pbnn.runs.folder import is_result, open_result

    if not source.exists():
        raise PbnnError(f"There is no file or folder {source}.")
    review = EventLog.at(source, reader)
    if review and review.cases():
        if approved_by:
            raise PbnnError("In a review, the verdicts say what is approved. Omit --approved-by.")
        if items := list(_approved(review, only)):
            return items
        raise PbnnError("This review has no approved case to send.")
    if reader:
        raise PbnnError(f"{source} has no review, so --reader cannot apply.")

    def load(folder: Path) -> "tuple[Result, ReaderNotes]":
        return open_result(folder), ReaderNotes(approved_by)

    folders = [source] if is_result(source) else sorted(source.glob("[!.]*"))
    named = {folder.resolve().name: folder for folder in folders if is_result(folder)}
    if not (names := [name for name in named if is_wanted(name, only)]):
        raise PbnnError(f"{source} holds no such saved result or review. Make one with `predict`.")
    return [(name, partial(load, named[name])) for name in names]


def _approved(review: "EventLog", only: str | None) -> "Iterator[Item]":
    from napari_pbnn.pacs.reader_notes import ReaderNotes
    from napari_pbnn.review.approved import approved_result
    from napari_pbnn.review.masks import one_reader

    def load(record: "CaseRecord", notes: ReaderNotes) -> "tuple[Result, ReaderNotes]":
        return approved_result(review, record), notes

    reader = one_reader(review)
    for record in review.records():
        if record.reader == reader and is_wanted(record.name, only):
            try:
                yield record.name, partial(load, record, ReaderNotes.of(record))
            except PbnnError as error:
                say(str(error))


def login(url: Url = None, user: User = None) -> None:
    """Remember an archive, and put its password or token into the system's keyring.

    It asks for the password of --user or, without a user, for a token. An open archive needs
    neither: just press Return.

    \b
    Example:
      napari-pbnn pacs login --url https://pacs.example.org/dicom-web --user ada
    """
    from getpass import getpass

    from napari_pbnn.pacs.archive import Archive

    named = named_server(url, user)
    prompt = f"Password of {named.user}: " if named.user else "Token, if any: "
    secret = getpass(prompt) if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    with Archive(server := Server(named.url, named.user, secret)) as archive:
        archive.check()
    print(f"{server.host} answers, and is now the usual archive.")
    if not server.remember():
        raise PbnnError(NO_KEYRING)


def trial(
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port; 0 takes any free one.")
    ] = 8043,
) -> None:
    """Run an Orthanc archive with the phantom in it, on this computer alone, until Ctrl+C.

    It needs Debian's orthanc, orthanc-dicomweb and gcc. It has no password, and what it holds is
    deleted when it ends.
    """
    from napari_pbnn.data.phantom import phantom
    from napari_pbnn.pacs.archive import Archive
    from napari_pbnn.pacs.trial import PATIENT_ID, fill, orthanc

    with suppress(KeyboardInterrupt), orthanc(port) as url:
        with Archive(Server(url)) as archive, progress() as show:
            for done in fill(archive, phantom()):
                show("Storing the phantom", done, "")
        print(
            f"The archive {url} holds two studies of the patient {PATIENT_ID}.\n"
            "Give those to Open from PACS… in `napari-pbnn view`, or try:\n"
            f"  napari-pbnn pacs get --url {url} --patient {PATIENT_ID} --out scans\n"
            "Ctrl+C ends it, and deletes what it holds.",
            flush=True,
        )
        while True:
            time.sleep(3600)


COMMANDS = (find, get, send, login, trial)
