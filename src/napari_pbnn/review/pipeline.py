"""From one case's files to its entry in the cache: read, prepare if raw, sample, read out."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_record import case_from_record, case_to_record
from napari_pbnn.progress import relay, to_the_end
from napari_pbnn.review import sources
from napari_pbnn.review.figures import Figures
from napari_pbnn.review.opened import Opened
from napari_pbnn.runs import cache, store
from napari_pbnn.runs.cache import VERSION, Arrays, Fields, digest, record_name
from napari_pbnn.runs.folder import result_from_record
from napari_pbnn.runs.images import remember_scans, without_files
from napari_pbnn.runs.imported import Predictions
from napari_pbnn.runs.inputs import Member, content_of
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.saving import statistics_record, view_record
from napari_pbnn.runs.settings import SAMPLER_VERSION
from napari_pbnn.runs.store import StartSampling


class Cache(cache.Cache):
    """An entry is a record of read-outs, which names the records of its case and its samples."""

    def put_readouts(self, entry: str, opened: Opened, case: str, samples: str) -> Figures:
        """Keep what takes seconds to read off a result whose case and samples are here already."""
        fields, arrays = opened.to_record()
        fields["figures"]["entry"] = entry
        view, own = view_record(opened.source)
        fields |= {"records": {"case": case, "samples": samples}, "view": view}
        self.put(entry, fields, arrays | own)
        return Figures.from_json(fields["figures"])

    def figures(self, entry: str) -> Figures | None:
        return self.get(entry, lambda record, _: Figures.from_json(record["figures"]))

    def open(self, entry: str) -> Opened | None:
        """If any part of the entry is missing or damaged, it is deleted and this gives None."""
        return self.get(entry, lambda record, arrays: self._opened(record, dict(arrays)))

    def _opened(self, record: Fields, arrays: Arrays) -> Opened:
        names, view = record["records"], record["view"]
        with ThreadPoolExecutor(1) as beside:  # The two take as long as each other to read.
            reading = beside.submit(self.get, names["samples"], lambda own, held: (own, dict(held)))
            case = self.get(names["case"], case_from_record)
        if not (case and (samples := reading.result())):
            raise KeyError(names)
        # Hashing the scans again would take a tenth of a second.
        vars(case)["fingerprint"] = record["figures"]["shown"]["case_fingerprint"]
        result = result_from_record(case, samples[0] | view, samples[1] | arrays, lazy=True)
        return Opened.from_record(result, record, arrays)


_RAW = {"skull", "misaligned"}

Progress = tuple[str, float]
"""What is being done, and the share of the sampling that is finished."""


@dataclass(frozen=True)
class CachedResult:
    """A case's result is in the cache. `fingerprint` is that of its scans before preparation."""

    figures: Figures
    fingerprint: str


@dataclass(frozen=True)
class _Known:
    """What reading a case's files gave: the digests of its scans, and of all of it."""

    fingerprint: str
    content: str

    def record(self, kind: str, *depends_on: object) -> str:
        return record_name(self.fingerprint, f"{kind}-{digest(self.content, *depends_on)[:16]}")


class CasePipeline:
    """Makes the results of one run.

    Attributes
    ----------
    key
        Stands for the run: for as long as it is the same, a case gives what it gave before.
    """

    def __init__(self, run: Run, cache: Cache) -> None:
        self.run, self.cache = run, cache
        self.predictions = Predictions(run.predictions) if run.predictions else None
        if self.predictions:
            maker: object = self.predictions.name
        else:
            fitted = run.card.model_dump(include={"calibration", "mask_rule"})
            maker = (run.fingerprint, fitted, asdict(run.full), SAMPLER_VERSION)
        self.key = digest(maker, run.thresholds, VERSION)

    def look_up(self, member: Member) -> CachedResult | None:
        """What the cache has ready. It costs a hash of the files, and decodes none."""
        if known := self._known(member):
            for provisional in (False, True):
                if figures := self.cache.figures(self._entry(known, member, provisional)):
                    return CachedResult(figures, known.fingerprint)
        return None

    def advance(
        self, member: Member, start: StartSampling, *, full: bool
    ) -> Generator[Progress, None, CachedResult]:
        """Make the final result, or at least a provisional one, from the best that there is."""
        if (ready := self.look_up(member)) and not (full and ready.figures.provisional):
            return ready
        yield "Reading", 0.0
        known, case, result = yield from self._read(member)
        if self.predictions:
            result = self.predictions.result(case)
        given = result is not None
        if result is None:
            result = yield from self._sample(case, start, full=full)
        yield "Assessing", 1.0
        provisional = not (given or store.is_complete(result, self.run))
        entry = self._entry(known, member, provisional)
        samples = f"{entry}-samples" if given else store.stored_name(result)
        if given or not self.cache.holds(samples):
            self.cache.put(samples, *statistics_record(result))
        if not (member.saved and self.run.thresholds == Run().thresholds):
            result = result.at(*self.run.thresholds)
        opened = Opened.of(result, provisional=provisional)
        figures = self.cache.put_readouts(entry, opened, self._case_record(known), samples)
        if not provisional:
            self.cache.drop(self._entry(known, member, provisional=True))
        return CachedResult(figures, known.fingerprint)

    def _read(
        self, member: Member
    ) -> Generator[Progress, None, tuple[_Known, Case, Result | None]]:
        """Give the case as it is to be shown, which is cached, and its saved result if any."""
        case, saved, name = None, None, member.source.name
        if (known := self._known(member)) and not member.saved:
            case = self.cache.get(self._case_record(known), case_from_record)
        if known is None or case is None:
            files = sources.whole(member.source)
            read, saved = member.read()
            if sources.whole(member.source) != files:
                raise PbnnError("Its files changed while they were read. Try again.")
            known = _Known(read.fingerprint, _content_key(read, files * member.saved))
            self.cache.note(self._note(member), asdict(known))
            if not (case := self.cache.get(self._case_record(known), case_from_record)):
                case = read if self.predictions else (yield from _prepared_if_raw(read, member))
                remember_scans(
                    case
                )  # The cache keeps no path, but sending to an archive needs them.
                self.cache.put(self._case_record(known), *case_to_record(without_files(case)))
        return known, case.renamed(name), saved

    def _sample(
        self, case: Case, start: StartSampling, *, full: bool
    ) -> Generator[Progress, None, Result]:
        stored, quick = store.best_result(case, self.run), self.run.quick
        if stored and not full and stored.settings.samples >= quick.samples:
            return stored
        run = self.run if full else self.run.changed(settings=quick)
        steps = store.sample(case, run, start, stored)
        return (yield from relay(steps, lambda done: ("Sampling", done)))

    def _note(self, member: Member) -> str:
        source = member.source
        return digest(sources.whole(source), sources.answers(source), str(member.options.scans))

    def _known(self, member: Member) -> _Known | None:
        noted = self.cache.recall(self._note(member))
        return _Known(**noted) if noted else None

    def _case_record(self, known: _Known) -> str:
        return known.record("case", self.predictions is None)  # Only for our models is it prepared.

    def _entry(self, known: _Known, member: Member, provisional: bool) -> str:
        name = member.source.name  # The model's card knows its training cases by name.
        theirs = self.predictions and self.predictions.fingerprint(name)
        return known.record("readouts", self.key, name, theirs, provisional)


def read_as_judged(member: Member, *, prepared: bool) -> Case:
    """The case again from its files."""
    case = member.read()[0]
    return to_the_end(_prepared_if_raw(case, member)) if prepared else case


def _content_key(case: Case, saved_result: str) -> str:
    """Stands for all of a case that a review shows, and for none of its names."""
    labels = case.truth_labels
    values = "" if labels is None else labels[labels > 0].tobytes().hex()
    truth = (values, repr(case.truth_scheme), case.label_choice)
    origins = {
        name: replace(origin.without_names(), slice_numbers=()).to_json()
        for name, origin in case.origins.items()
    }
    geometry = case.geometry.to_json()
    return digest(content_of(case), truth, geometry, origins, case.has_images, saved_result)


def _prepared_if_raw(case: Case, member: Member) -> Generator[Progress, None, Case]:
    """The case, co-registered and stripped if its checks call for that."""
    raw = not case.prepared and any(warning.code in _RAW for warning in case.warnings)
    if isinstance(member.source, Path) or not raw:
        return case
    from napari_pbnn.preprocess.preparation import prepare_steps

    preparation = yield from relay(prepare_steps(member.source), lambda step: (step[0], 0.0))
    return preparation.case
