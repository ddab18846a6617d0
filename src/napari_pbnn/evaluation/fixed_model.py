"""A model held fixed for the length of a run, and sampled to the end."""

from dataclasses import dataclass
from pathlib import Path

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.cluster import Report
from napari_pbnn.models.model import Model, load_model
from napari_pbnn.models.shipped import find_model, shipped_models
from napari_pbnn.runs.digests import json_digest
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.sampler import Sampler


@dataclass(frozen=True)
class FixedModel:
    """A model that has been checked, in a form small enough to send with every case.

    Attributes
    ----------
    place
        A shipped model's name, or an absolute path.
    calibration
        The digest of the card's calibration, which the fingerprint leaves out.
    """

    place: str
    fingerprint: str
    calibration: str

    @classmethod
    def of(cls, place: str | Path, model: Model) -> "FixedModel":
        if str(place) not in shipped_models():
            place = find_model(place).absolute()
        return cls(str(place), model.fingerprint, json_digest(model.card.calibration))

    def load(self) -> Model:
        """Open it again, so that no network is held between cases or shared between threads."""
        model = load_model(self.place)
        if self.of(self.place, model) != self:
            raise PbnnError(
                f"The model {self.place} is no longer the one that this run began with."
            )
        return model


def sample(
    case: Case,
    model: Model,
    settings: Settings,
    device: str,
    report: Report,
    earlier: Result | None = None,
) -> Result:
    """Sample to the end. `earlier` is filled further in place, where it can be."""
    sampler = Sampler(case, model, settings, device=device, earlier=earlier)
    for step in sampler.run():
        report(step.done)
    return sampler.result
