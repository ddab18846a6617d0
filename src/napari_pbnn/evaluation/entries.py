"""The runs that an evaluation compares, and the entries under which it stores their scores."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.cache import json_digest
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import (
    DEFAULT_THRESHOLD,
    IMPORTED,
    METHODS,
    SAMPLER_VERSION,
    Settings,
)
from napari_pbnn.uncertainty.calibration import calibrated_on


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A run as an evaluation stores it, which still holds when its model is not at hand.

    Attributes
    ----------
    calibration
        The digest of the card's calibration, which the fingerprint leaves out; empty for none.
    place
        Where the model was read from; empty for saved results. Like `model`, it is not in `key`.
    region_thresholds
        Those of a saved result's smaller regions that are not the default, in words.
    mask_rule
        The digest of the card's rule for masks, which the fingerprint also leaves out.
    edited
        Whether a reader has corrected the results, which then do not count as the model's.
    """

    model: str
    fingerprint: str
    calibration: str
    method: str
    samples: int
    seed: int
    exact: bool
    threshold: float
    sampler_version: int = SAMPLER_VERSION
    place: str = ""
    region_thresholds: str = ""
    mask_rule: str = ""
    edited: bool = False

    @classmethod
    def of_run(cls, run: Run) -> "Entry":
        calibration, rule = run.card.calibration, run.card.mask_rule
        return cls(
            model=run.model_name,
            fingerprint=run.fingerprint,
            calibration=json_digest(calibration) if calibration else "",
            mask_rule=json_digest(rule.model_dump()) if rule else "",
            threshold=run.threshold,
            place=run.model,
            **asdict(run.full),
        )

    @classmethod
    def of_predictions(cls, name: str, threshold: float, place: str = "") -> "Entry":
        """Their files differ from case to case, so each case's scores name those instead."""
        return cls(
            model=name,
            fingerprint=json_digest([name, place]),
            calibration="",
            threshold=threshold,
            sampler_version=0,
            place=place,
            **asdict(Settings(samples=1, exact=True, method=IMPORTED)),
        )

    @classmethod
    def of_result(cls, result: Result) -> "Entry":
        model, smaller = result.model, list(result.thresholds.items())[1:]
        moved = [f"{name} at {each[0]:g}" for name, each in smaller if each[0] != DEFAULT_THRESHOLD]
        if result.imported:
            entry = cls.of_predictions(model.name, result.threshold)
            return replace(entry, region_thresholds=", ".join(moved), edited=result.edited)
        return cls(
            model=model.name,
            fingerprint=model.fingerprint,
            calibration=json_digest(model.calibration) if model.calibration else "",
            mask_rule=json_digest(model.mask_rule) if model.mask_rule else "",
            threshold=result.threshold,
            sampler_version=result.sampler_version,
            region_thresholds=", ".join(moved),
            edited=result.edited,
            **asdict(result.settings),
        )

    @property
    def settings(self) -> Settings:
        return Settings(samples=self.samples, seed=self.seed, exact=self.exact, method=self.method)

    @property
    def key(self) -> str:
        """Stored scores are found by it, so a field that is added must leave it as it was."""
        fields = asdict(self) | {"model": "", "place": ""}
        for name in ("region_thresholds", "mask_rule", "edited"):
            if not fields[name]:
                del fields[name]
        return json_digest(fields)[:20]

    def supersedes(self, other: "Entry") -> bool:
        """Whether `other` is this model file's former self, under the same settings."""
        same_file = self.place and self.place == other.place
        return bool(same_file) and (self.settings, self.threshold) == (
            other.settings,
            other.threshold,
        )


def labels(entries: Sequence[Entry]) -> list[str]:
    """A distinct name for each: model and method, and as much else as tells them apart."""
    versions = Counter(model for model, _ in {(e.model, e.fingerprint) for e in entries})
    names = [
        f"{e.model}{f' ({e.fingerprint[:8]})' * (versions[e.model] > 1)}, {e.method}"
        + ", corrected by a reader" * e.edited
        for e in entries
    ]
    details = (
        lambda entry: f"{entry.samples} samples",
        lambda entry: f"threshold {entry.threshold:g}",
        lambda entry: entry.region_thresholds or "default thresholds",
        lambda entry: f"seed {entry.seed}",
        lambda entry: "exact" if entry.exact else "fast",
        lambda entry: f"calibration {entry.calibration[:8] or 'none'}",
        lambda entry: f"sampler {entry.sampler_version}",
        lambda entry: entry.key,
    )
    for detail in details:
        texts = [detail(entry) for entry in entries]
        kinds = Counter(name for name, _ in set(zip(names, texts, strict=True)))
        names = [
            f"{name}, {text}" if kinds[name] > 1 else name
            for name, text in zip(names, texts, strict=True)
        ]
    return names


def seen_in(run: Run, case: str) -> str:
    """Where the model has met a case of this name: "training", "calibration", or nowhere."""
    if case in run.card.fitted_on:
        return "training"
    return "calibration" if calibrated_on(run.card.calibration, case) else ""


def plan_runs(
    models: Sequence[str], methods: Sequence[str], common: Run
) -> tuple[list[Run], list[str]]:
    """Pair each model with each of `methods` that suits it, and say which pairs were left out.

    A model written as ``MODEL:METHOD,METHOD`` takes those methods instead.

    Raises
    ------
    PbnnError
        If a model or a method would be left with no pair.
    """
    shared = [Settings(method=name).method for name in methods or ["auto"]]
    runs: dict[str, Run] = {}
    left_out, used = [], set()
    for text in models:
        model, own = _split(text)
        base = common.changed(model=model).checked()
        suited = [name for name in shared if name in ("auto", *base.card.methods)]
        if not own:
            used.update(suited)
            left_out += [
                f"{base.model_name} cannot be sampled by {name}, so that pair is left out."
                for name in shared
                if name not in suited
            ]
        for method in own or suited or shared:
            run = base.changed(method=method)
            if (twin := runs.setdefault(Entry.of_run(run).key, run)).model != run.model:
                left_out.append(f"{model} is the same model as {twin.model}.")
    if unused := [name for name in methods if name not in used]:
        raise PbnnError(
            f"--method {unused[0]} applies to none of the models: each either cannot be sampled "
            "so, or names its own methods."
        )
    return list(runs.values()), left_out


def _split(text: str) -> tuple[str, list[str]]:
    """A colon may also be part of a path, so it counts only before the names of methods."""
    model, _, tail = text.rpartition(":")
    methods = [name.strip() for name in tail.split(",")]
    if model and any(name in ("auto", *METHODS) for name in methods):
        return model, methods
    return text, []
