"""The optimisation loop that deterministic and variational fitting share."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_pbnn.atomic import atomic_file
from napari_pbnn.errors import PbnnError

_CHECKPOINT_VERSION = 1
_CHECKPOINT_EVERY_S = 60.0
_WARM_UP = 0.03


@dataclass(frozen=True)
class Progress:
    """Where a fit stands: `done` runs from 0 to 1, by steps or by the time budget."""

    stage: str
    done: float
    figures: dict[str, float] = field(default_factory=dict)


Report = Callable[[Progress], None]


def silent(_: Progress) -> None:
    """Report nothing."""


def read_checkpoint(file: Path) -> dict[str, Any]:
    try:
        state = torch.load(file, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise PbnnError(f"There is no checkpoint {file} to go on from.") from None
    except Exception as error:
        raise PbnnError(f"The checkpoint {file} is damaged: {error}") from error
    if state.get("format_version") != _CHECKPOINT_VERSION:
        raise PbnnError(f"{file} is from a newer napari-pbnn. Update this one.")
    return state


@dataclass
class Loop:
    """Minimise `loss(step)`, with a short warm-up and then a linear decay of the rate to zero.

    Attributes
    ----------
    loss
        Gives the step's loss and the figures to keep in `history`.
    settings
        What a resumed run must share with its checkpoint.
    minutes
        A time budget. The rate decays with whichever runs out first, steps or time, so that the
        weights are finished either way.
    """

    network: nn.Module
    optimiser: torch.optim.Optimizer
    loss: Callable[[int], tuple[Tensor, dict[str, float]]]
    checkpoint: Path
    settings: dict[str, Any]
    steps: int
    minutes: float | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    _elapsed_s: float = 0.0

    def resume(self) -> None:
        state = read_checkpoint(self.checkpoint)
        for name, value in self.settings.items():
            if (was := state["settings"].get(name)) != value:
                raise PbnnError(
                    f"The checkpoint was made with {name} = {was}, not {value}. "
                    "Resume with the same settings, or choose another --out."
                )
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.history, self._elapsed_s = state["history"], state["elapsed_s"]

    def run(self, seed: int, report: Report) -> None:
        self.network.train()
        saved = time.monotonic()
        try:
            while (done := self._done()) < 1:
                started = time.monotonic()
                self._step(seed, done)
                self._elapsed_s += time.monotonic() - started
                report(Progress("Fitting", min(self._done(), 1), self.history[-1]))
                if time.monotonic() - saved > _CHECKPOINT_EVERY_S:
                    self._save()
                    saved = time.monotonic()
        finally:
            self.network.eval()
        self._save()

    def _done(self) -> float:
        by_time = self._elapsed_s / (60 * self.minutes) if self.minutes else 0
        return max(len(self.history) / self.steps, by_time) if self.steps else 1

    def _step(self, seed: int, done: float) -> None:
        step = len(self.history)
        for group in self.optimiser.param_groups:
            peak = group.setdefault("peak_lr", group["lr"])
            group["lr"] = peak * min(0.05 + done / _WARM_UP, 1 - done)
        torch.manual_seed(hash((seed, step)) % 2**63)
        loss, figures = self.loss(step)
        self.optimiser.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
        if not (math.isfinite(loss.item()) and norm.isfinite()):
            kept = f" {self.checkpoint} holds its last good state." * self.checkpoint.exists()
            raise PbnnError(f"The fit diverged at step {step}. Lower --learning-rate.{kept}")
        self.optimiser.step()
        self.history.append({"loss": loss.item(), **figures})

    def _save(self) -> None:
        state = {
            "format_version": _CHECKPOINT_VERSION,
            "settings": self.settings,
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "history": self.history,
            "elapsed_s": self._elapsed_s,
        }
        with atomic_file(self.checkpoint) as partial, partial.open("wb") as stream:
            torch.save(state, stream)
