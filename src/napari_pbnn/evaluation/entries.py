"""What an evaluation compares: a model, sampled in one way and read at one threshold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from napari_pbnn.runs.digests import json_digest
from napari_pbnn.runs.settings import SAMPLER_VERSION, ModelRecord, Settings
from napari_pbnn.uncertainty.calibration import calibrated_on


@dataclass(frozen=True, kw_only=True)
class Entry:
    """Everything but the case that a set of scores depends on.

    Attributes
    ----------
    calibration
        The digest of the card's calibration, which the fingerprint leaves out; empty for none.
    place
        Where the model was read from; empty for saved results. Like `model`, it is not in `key`.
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

    @classmethod
    def of(cls, model: ModelRecord, settings: Settings, threshold: float, **rest: Any) -> "Entry":
        return cls(
            model=model.name,
            fingerprint=model.fingerprint,
            calibration=json_digest(model.calibration) if model.calibration else "",
            threshold=threshold,
            **asdict(settings),
            **rest,
        )

    @property
    def settings(self) -> Settings:
        return Settings(samples=self.samples, seed=self.seed, exact=self.exact, method=self.method)

    @property
    def key(self) -> str:
        return json_digest(asdict(self) | {"model": "", "place": ""})[:20]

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
        for e in entries
    ]
    details = (
        lambda entry: f"{entry.samples} samples",
        lambda entry: f"threshold {entry.threshold:g}",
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


def seen_in(name: str, trained: bool, calibration: Mapping[str, Any] | None) -> str:
    """Where a model has met a case of this name: "training", "calibration", or nowhere."""
    return "training" if trained else "calibration" if calibrated_on(calibration, name) else ""
