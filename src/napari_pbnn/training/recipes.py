"""The settings of the paper's three steps, and its own values as a preset. No torch is needed.

With `--preset paper`, `train` runs Adam at 0.001 for 30 epochs in batches of 128, on 0.9 Dice loss
plus 0.1 cross-entropy. `bayesianize` runs Nadam at 0.0001 for 400 epochs in batches of 196, on the
untempered ELBO over all pixels with the prior N(0, 10²). The rates are constant. Both take the
middle 144 x 144 of each slice with brain, mirrored either way, turned up to 45° and sheared up to
2.5°, and leave out `imagesTs`. Other flags override the preset.

The paper gives neither the loss's weights, which are those of the code that it builds on, nor the
posterior's start, which is MOPED's here. It took 5 hours of GPU for `train` alone.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from napari_pbnn.errors import PbnnError

Preset = Literal["default", "paper", "regions"]
PriorName = Literal["moped", "normal"]
Norm = Literal["l2", "l1"]

PRIOR_SIGMA = {"moped": 1.0, "normal": 10.0}


@dataclass(frozen=True, kw_only=True)
class _Fit:
    """What both kinds of fitting share. `epochs`, where given, stands in for `steps`."""

    preset: Preset = "default"
    steps: int
    epochs: float | None = None
    minutes: float | None = None
    learning_rate: float
    float32: bool = False
    seed: int = 0

    def steps_for(self, slices: int, batch: int) -> int:
        """An epoch is as many examples as the data has slices."""
        return self.steps if self.epochs is None else math.ceil(self.epochs * slices / batch)


@dataclass(frozen=True, kw_only=True)
class Recipe(_Fit):
    """The settings of `train`; `napari-pbnn train --help` explains each."""

    width: int = 32
    growth: float = 2.0
    dropout: float = 0.2
    neighbours: int = 0
    steps: int = 3000
    batch: int = 12
    crop: int = 96
    learning_rate: float = 2e-3
    drop_sequence: float = 0.0
    vary_lesion: float = 0.4
    fade_margin: float = 0.0
    move_lesion: float = 0.0
    plaques: float = 0.0
    hold_out: int = 0
    hold_out_cases: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.crop % 16:
            raise PbnnError(f"--crop must be a multiple of 16, not {self.crop}.")
        if self.preset == "paper" and (self.drop_sequence or self.vary_lesion or self.fade_margin):
            raise PbnnError(
                "--preset paper has the paper's augmentation alone, so it takes no "
                "--drop-sequence, --vary-lesion or --fade-margin."
            )
        if self.in_3d and (self.dropout or self.neighbours or self.growth != 2):
            raise PbnnError("--preset regions takes no --dropout, --neighbours or --growth.")
        if self.in_3d and self.crop % 32:
            raise PbnnError(
                f"With --preset regions, --crop must be a multiple of 32, not {self.crop}."
            )
        if not self.in_3d and (self.move_lesion or self.plaques):
            raise PbnnError("--move-lesion and --plaques need --preset regions.")

    @property
    def in_3d(self) -> bool:
        """Whether the network is the 3-D U-Net, and not the paper's 2-D one."""
        return self.preset == "regions"


@dataclass(frozen=True, kw_only=True)
class VariationalRecipe(_Fit):
    """The settings of `sensitivity` and `bayesianize`, whose `--help` explains each.

    What is None depends on the model. No steps give MOPED's start, unfitted.
    """

    layers: tuple[str, ...] = ()
    top: int = 1
    norm: Norm = "l2"
    over_prior: bool = False
    slices: int | None = None
    prior: PriorName = "moped"
    prior_mean: float = 0.0
    prior_sigma: float | None = None
    start: Literal["trained", "random"] = "trained"
    delta: float = 0.1
    kl_weight: float = 100.0
    frozen: bool | None = None
    steps: int = 300
    batch: int | None = None
    crop: int | None = None
    learning_rate: float = 1e-4

    def __post_init__(self) -> None:
        positive = (self.delta, self.kl_weight, self.sigma_of_prior)
        if not all(0 < value < math.inf for value in positive):
            raise PbnnError("--delta, --kl-weight and --prior-sigma must be numbers above 0.")
        if self.prior == "moped" and self.prior_mean:
            raise PbnnError(
                "MOPED's prior lies about the trained weights: --prior-mean needs --prior normal."
            )
        if self.layers and self.top != 1:
            raise PbnnError("Choose the layers by --layer or by --top, not by both.")
        if self.start == "random" and not self.fits:
            raise PbnnError("--start random forgets the trained weights, so it must be fitted.")

    @property
    def sigma_of_prior(self) -> float:
        return PRIOR_SIGMA[self.prior] if self.prior_sigma is None else self.prior_sigma

    @property
    def fits(self) -> bool:
        return bool(self.steps if self.epochs is None else self.epochs)


# Sections 5.1 and 5.3 of Prabhudesai et al. (2023). `preset` itself chooses what has no flag:
# the augmentation, the optimiser, the loss and a constant rate.
TRAINING = {
    "default": Recipe(),
    "paper": Recipe(
        preset="paper", epochs=30, batch=128, crop=144, learning_rate=1e-3, vary_lesion=0
    ),
    "regions": Recipe(
        preset="regions",
        width=16,
        dropout=0,
        steps=2400,
        batch=3,
        crop=96,
        learning_rate=0.012,
        drop_sequence=0.1,
        vary_lesion=0.2,
        fade_margin=0.05,
        move_lesion=0.12,
        plaques=0.12,
    ),
}
VARIATIONAL = {
    "default": VariationalRecipe(),
    "paper": VariationalRecipe(
        preset="paper", epochs=400, batch=196, crop=144, prior="normal", kl_weight=1, frozen=False
    ),
}


R = TypeVar("R", bound=_Fit)


def adjusted(presets: Mapping[str, R], preset: str = "default", **flags: Any) -> R:
    """A preset, with the flags that were given in the place of its own values."""
    if preset not in presets:
        raise PbnnError(f"This command's presets are {' and '.join(presets)}, and not {preset}.")
    if "steps" in flags and flags.setdefault("epochs", None) is not None:
        raise PbnnError("Give the length of the fit by --steps or by --epochs, not by both.")
    return replace(presets[preset], **flags)


def checkpoint_of(model_file: Path) -> Path:
    return model_file.with_name(model_file.name + ".checkpoint")
