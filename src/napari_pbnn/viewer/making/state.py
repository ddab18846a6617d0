"""What the dock is asked for and what it has found, kept outside any widget."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pbnn.models.provenance import Posterior
from napari_pbnn.training.recipes import VariationalRecipe, checkpoint_of
from napari_pbnn.viewer.jobs import Progress
from napari_pbnn.viewer.state import Observable

if TYPE_CHECKING:
    from napari_pbnn.bayes.sensitivity import LayerSensitivity

SUFFIX = ".safetensors"


@dataclass(frozen=True)
class FitRequest:
    """What `napari-pbnn bayesianize MODEL CASES --out OUT` takes. A path not yet given is None."""

    model: Path | None = None
    cases: Path | None = None
    out: Path | None = None
    recipe: VariationalRecipe = field(default_factory=VariationalRecipe)

    @property
    def for_ranking(self) -> "FitRequest":
        """This request without all that leaves the layers' ranking as it is."""
        fields = ["norm", "over_prior", "slices", "seed"]
        fields += ["prior", "prior_mean", "prior_sigma"] * self.recipe.over_prior
        recipe = VariationalRecipe(**{name: getattr(self.recipe, name) for name in fields})
        return FitRequest(self.model, self.cases, None, recipe)

    @property
    def for_resuming(self) -> "FitRequest":
        """This request without what a fit may change as it goes on."""
        return replace(self, recipe=replace(self.recipe, steps=1, learning_rate=0))

    @property
    def file(self) -> Path | None:
        """The model file to write: `out`, with the suffix that the viewer looks for."""
        if self.out is None:
            return None
        out = self.out.absolute()
        return out if out.suffix.lower() == SUFFIX else Path(f"{out}{SUFFIX}")

    @property
    def has_checkpoint(self) -> bool:
        # Unlike Path.is_file, this raises for no name, however it was typed.
        return self.file is not None and os.path.isfile(checkpoint_of(self.file))  # noqa: PTH113


@dataclass(frozen=True)
class Ranking:
    """The layers, the most sensitive first, and what they were measured on.

    Attributes
    ----------
    stamp
        Stands for the files of the model and the cases as they were. It is None once they change.
    notes
        What was assumed in importing a bundle.
    """

    request: FitRequest
    stamp: str | None
    layers: tuple["LayerSensitivity", ...]
    cases: int
    held_out: int
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Curve:
    """For each step of a fit so far, the ELBO per voxel and the mean posterior sigma."""

    elbo: tuple[float, ...] = ()
    sigma: tuple[float, ...] = ()


@dataclass(frozen=True)
class SavedModel:
    """A model that has been saved."""

    file: Path
    posterior: Posterior


@dataclass(eq=False)
class MakingState(Observable):
    """The controller changes this through `update`, and the views `watch` it.

    Attributes
    ----------
    measured
        The last ranking, which may no longer hold: show `ranking`.
    working
        True until the worker has ended, which a cancelled one does after saving its checkpoint.
    progress
        None from the moment that the work has been cancelled.
    """

    request: FitRequest = field(default_factory=FitRequest)
    measured: Ranking | None = None
    curve: Curve = field(default_factory=Curve)
    saved: SavedModel | None = None
    working: bool = False
    progress: Progress | None = None
    error: str = ""

    @property
    def ranking(self) -> Ranking | None:
        """The last ranking, if it is of the model, cases and settings that are now asked for."""
        last = self.measured
        return last if last and last.stamp and last.request == self.request.for_ranking else None

    @property
    def chosen(self) -> tuple[str, ...]:
        """The layers that a fit would make Bayesian, as far as that is known."""
        top = (self.ranking.layers[0].layer,) if self.ranking else ()
        return self.request.recipe.layers or top
