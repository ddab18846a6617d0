"""What a review shows of each case: a model under its settings, or someone's predictions."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import Card, read_card
from napari_pbnn.models.shipped import find_model, shipped_models
from napari_pbnn.review.sources import digest
from napari_pbnn.runs.digests import file_digest
from napari_pbnn.runs.settings import (
    DEFAULT_THRESHOLD,
    DEFAULT_UNCERTAINTY_THRESHOLD,
    SAMPLER_VERSION,
    Settings,
    check_thresholds,
)
from napari_pbnn.uncertainty.push_forward import WHOLE_BRAIN_DRAWS

_MOST_QUICK_SAMPLES = 16


@dataclass(frozen=True, kw_only=True)
class Run:
    """A model, its settings and two thresholds. Nothing here needs torch.

    Attributes
    ----------
    predictions
        A folder of someone else's predictions, which then take the model's place.
    """

    model: str = "default"
    settings: Settings = field(default_factory=Settings)
    threshold: float = DEFAULT_THRESHOLD
    uncertainty_threshold: float = DEFAULT_UNCERTAINTY_THRESHOLD
    predictions: Path | None = None

    def __post_init__(self) -> None:
        check_thresholds(*self.thresholds)

    @property
    def thresholds(self) -> tuple[float, float]:
        return self.threshold, self.uncertainty_threshold

    @cached_property
    def model_digest(self) -> str:
        """Of the model file, and so of both weights and calibration."""
        return file_digest(find_model(self.model))

    @cached_property
    def full(self) -> Settings:
        """The settings as the sampler will take them."""
        return self._card.resolve(self.settings, self.model)

    @cached_property
    def quick(self) -> Settings:
        """For the provisional pass: the fewest samples that give an expected Dice, if few do."""
        scope = (self._card.calibration or {}).get("scope", {})
        least = scope.get("least_samples", 0)
        samples = max(least * (least <= _MOST_QUICK_SAMPLES), WHOLE_BRAIN_DRAWS)
        if self.full.method == "ensemble":  # Its passes are fixed.
            return self.full
        return replace(self.full, samples=min(samples, self.full.samples))

    @cached_property
    def draws_key(self) -> str:
        """Runs that share it have the same draw k, so that one can go on from another."""
        return digest(self.model_digest, asdict(replace(self.full, samples=1)), SAMPLER_VERSION)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {name: str(path) for name, path in self._paths().items()}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Run":
        predictions = record["predictions"] and Path(record["predictions"])
        parts: dict[str, Any] = {
            "settings": Settings(**record["settings"]),
            "predictions": predictions,
        }
        return cls(**record | parts)

    def places_from(self, folder: Path) -> dict[str, str]:
        """Where the model's file or the predictions lie as seen from a folder, for `moved`."""
        places = {}
        for name, path in self._paths().items():
            with suppress(ValueError):  # On Windows, another drive.
                places[name] = Path(os.path.relpath(path, folder)).as_posix()
        return places

    def moved(self, folder: Path, places: Mapping[str, str]) -> "Run":
        """The same run, now that the folder of `places_from` is `folder`.

        What lay inside it has moved with it. What lay outside has too, if it is no longer there.
        """
        changes: dict[str, Any] = {}
        for name, path in self._paths().items():
            near = Path(os.path.normpath(folder / places[name])) if name in places else path
            order = (near, path) if near.is_relative_to(folder) else (path, near)
            if not (found := next(filter(os.path.exists, order), None)):
                raise PbnnError(
                    f"This review was last opened with the {name} {path}, which is no longer "
                    f"there. Say where it is now with --{name}."
                )
            changes[name] = str(found) if name == "model" else found
        return replace(self, **changes)

    def _paths(self) -> dict[str, Path]:
        if self.predictions:
            return {"predictions": self.predictions.absolute()}
        shipped = self.model in shipped_models()
        return {} if shipped else {"model": Path(self.model).expanduser().absolute()}

    @cached_property
    def _card(self) -> Card:
        return read_card(find_model(self.model))
