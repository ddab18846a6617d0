"""The one description of a run, which every command, the viewer and the store share."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import Card, read_card
from napari_pbnn.models.model_file import file_fingerprint, find_model, shipped_models
from napari_pbnn.runs.settings import (
    DEFAULT_THRESHOLD,
    DEFAULT_UNCERTAINTY_THRESHOLD,
    Settings,
    check_thresholds,
)
from napari_pbnn.uncertainty.push_forward import WHOLE_BRAIN_DRAWS

_MOST_QUICK_SAMPLES = 16


@dataclass(frozen=True, kw_only=True)
class Run:
    """A model, how it is sampled, and the whole tumour's thresholds. Nothing here needs torch.

    The model's `card` and `fingerprint` are read on first use and then kept, also in a copy that
    is sent to another process. So a model file that changes during a run is noticed.

    Attributes
    ----------
    model
        A shipped model's name, or a model file.
    predictions
        A folder of another program's predictions, which then take the model's place.
    """

    model: str = "default"
    settings: Settings = field(default_factory=Settings)
    threshold: float = DEFAULT_THRESHOLD
    uncertainty_threshold: float = DEFAULT_UNCERTAINTY_THRESHOLD
    predictions: Path | None = None

    def __post_init__(self) -> None:
        check_thresholds(*self.thresholds)

    def changed(self, **changes: Any) -> Self:
        """The same run with other values of its own fields, or of those of its settings."""
        settings = {f.name: changes.pop(f.name) for f in fields(Settings) if f.name in changes}
        changes["settings"] = replace(changes.get("settings", self.settings), **settings)
        run = replace(self, **changes)
        if run.model == self.model:
            vars(run).update({k: v for k, v in vars(self).items() if k in ("card", "fingerprint")})
        return run

    def checked(self) -> Self:
        """The run with an absolute path to its model, which has been read and can be sampled so."""
        run = self.changed(model=str(self._paths().get("model", self.model)))
        _ = run.full, run.fingerprint
        return run

    @property
    def thresholds(self) -> tuple[float, float]:
        return self.threshold, self.uncertainty_threshold

    @property
    def model_name(self) -> str:
        return Path(self.model).stem

    @cached_property
    def card(self) -> Card:
        return read_card(find_model(self.model))

    @cached_property
    def fingerprint(self) -> str:
        """The model's fingerprint, which covers its weights but not its calibration."""
        return file_fingerprint(find_model(self.model))

    @property
    def full(self) -> Settings:
        """The settings as the sampler takes them, with the method named."""
        return self.settings.for_model(self.card, self.model_name)

    @property
    def quick(self) -> Settings:
        """The settings of a provisional pass: the fewest samples that give an expected Dice."""
        least = (self.card.calibration or {}).get("scope", {}).get("least_samples", 0)
        samples = max(least if least <= _MOST_QUICK_SAMPLES else 0, WHOLE_BRAIN_DRAWS)
        return self.changed(samples=min(samples, self.settings.samples)).full

    def to_json(self) -> dict[str, Any]:
        """The inverse of `from_json`, with absolute paths."""
        record = {each.name: getattr(self, each.name) for each in fields(Run)}
        paths = {name: str(path) for name, path in self._paths().items()}
        return record | {"settings": asdict(self.settings)} | paths

    @staticmethod
    def from_json(record: dict[str, Any]) -> "Run":
        predictions = record["predictions"] and Path(record["predictions"])
        changes = record | {"settings": Settings(**record["settings"]), "predictions": predictions}
        return Run().changed(**changes)

    def relative_paths(self, folder: Path) -> dict[str, str]:
        """The paths of the model's file or the predictions, relative to a folder."""
        relative = {}
        for name, path in self._paths().items():
            with suppress(ValueError):  # On Windows it may be on another drive.
                relative[name] = Path(os.path.relpath(path, folder)).as_posix()
        return relative

    def moved(self, folder: Path, relative: Mapping[str, str]) -> "Run":
        """The same run, now that the folder which was given to `relative_paths` is `folder`.

        What lay inside it has moved with it. What lay outside has too, if it is no longer there.
        """
        changes: dict[str, Any] = {}
        for name, path in self._paths().items():
            near = Path(os.path.normpath(folder / relative[name])) if name in relative else path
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
