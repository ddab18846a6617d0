"""The parts of a model's card that say how its weights were fitted."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from napari_pbnn.models.case_names import StoredNames


class Record(BaseModel):
    """A part of a card."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Training(Record):
    """Step 1: how the deterministic weights were fitted.

    Where that began from another run's checkpoint, `earlier_steps` and `cases` count that run too.
    """

    cases: StoredNames
    held_out: StoredNames = ()
    steps: int
    preset: Literal["default", "paper", "regions"] = "default"
    batch: int
    crop: int
    learning_rate: float
    drop_sequence: float
    vary_lesion: float = 0.0
    fade_margin: float = 0.0
    move_lesion: float = 0.0
    plaques: float = 0.0
    earlier_steps: int = 0
    seed: int


class BayesianLayer(Record):
    """A Flipout layer, and its rank by equation 6 in the deterministic parent."""

    name: str
    parameters: int
    rank: int
    sensitivity: float


class Posterior(Record):
    """Step 3: how the variational posterior was fitted.

    Attributes
    ----------
    norm, over_prior
        How the layers' sensitivity was measured.
    prior_mean, prior_sigma
        MOPED's mean is the trained weight instead. No sigma means 1 for MOPED, otherwise 10.
    fitted
        False for MOPED's start alone, whose spread owes nothing to any data.
    frozen
        Whether the other weights were kept (equation 7) or fitted too (equation 8).
    data_count
        The ELBO's number of observations: the brain voxels of `cases`, or all the pixels of the
        paper's slices.
    tempered
        True where `kl_weight` is not 1, so that this is not the Bayesian posterior.
    sigma_course
        Pairs of step and mean posterior sigma.
    """

    layers: tuple[BayesianLayer, ...]
    norm: Literal["l2", "l1"] = "l2"
    over_prior: bool = False
    prior: Literal["moped", "normal"]
    prior_mean: float = 0.0
    prior_sigma: float | None = None
    start: Literal["trained", "random"] = "trained"
    delta: float
    fitted: bool = True
    frozen: bool = False
    preset: Literal["default", "paper"] = "default"
    kl_weight: float
    tempered: bool
    data_count: int
    cases: StoredNames
    steps: int
    learning_rate: float
    seed: int
    sigma_course: tuple[tuple[int, float], ...]
