"""The optimisation loop that every kind of fitting shares, on one process or many.

The checkpoint (version 1) holds the `network`, `optimiser`, `scaler`, `history` and `settings`. It
is in torch's format, is read with `weights_only`, and serves only to resume a fit to the weights of
an unbroken one. It is written every minute, and on Ctrl+C or SIGTERM. A fit stops when its loss is
not finite, or stays a thousand times above its start.

Under `torchrun` the batch is split among the processes. Each machine needs the cases, and only the
first process reads and writes the checkpoint. The loss, the KL term and Flipout's noise are those
of the whole batch, so the number of processes changes only dropout's masks and any batch
normalisation. Mixed precision has been tested only on a CPU.
"""

import copy
import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_pbnn.atomic import atomic_file
from napari_pbnn.bayes.flipout import Noise, bayesian_layers
from napari_pbnn.bayes.ranks import Ranks
from napari_pbnn.errors import PbnnError, refuse_newer
from napari_pbnn.progress import Progress, Report

FORMAT_VERSION = 1


def write_checkpoint(file: Path, state: dict[str, Any]) -> None:
    with atomic_file(file) as partial, partial.open("wb") as stream:
        torch.save({"format_version": FORMAT_VERSION, **state}, stream)


def read_checkpoint(file: Path) -> dict[str, Any]:
    try:
        state = torch.load(file, map_location="cpu", weights_only=True)
        version = state["format_version"]
    except FileNotFoundError:
        raise PbnnError(f"There is no checkpoint {file} to go on from.") from None
    except Exception as error:
        raise PbnnError(f"{file} is damaged, or is no checkpoint of napari-pbnn's.") from error
    refuse_newer(file, version, FORMAT_VERSION)
    return state


_CHECKPOINT_EVERY_S = 60.0
_REMEMBER_EVERY_S = 2.0
_WARM_UP = 0.03
# Adam's steps are bounded, so a rate far too high gives huge losses more often than infinite
# ones. In units of 1 + |the first loss|: above the one a state is not good, and a run that stays
# above the other has diverged.
_GOOD, _LOST, _LOST_STEPS = 10, 1000, 20


@dataclass(kw_only=True)
class Loop:
    """Minimise `loss`. A step depends only on the seed and its number, so a resumed run repeats.

    Attributes
    ----------
    network
        In the mode, and on the device, in which it is to be fitted.
    examples
        Gives a step's inputs, then its targets, for a share of the batch.
    loss
        From the whole batch's outputs and targets, the loss and the figures for `history`.
    settings
        What a resumed run must share with its checkpoint. The rates may change.
    minutes
        A time budget. The rate decays with whichever runs out first, steps or time, so that the
        weights are finished either way.
    decay
        Warm the rate up briefly, then let it fall linearly to zero.
    clip
        The largest norm of a gradient.
    half
        Run the network in mixed precision.
    """

    network: nn.Module
    optimiser: torch.optim.Optimizer
    examples: Callable[[int, range], tuple[Tensor, ...]]
    loss: Callable[..., tuple[Tensor, dict[str, float]]]
    batch: int
    steps: int
    seed: int = 0
    checkpoint: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    minutes: float | None = None
    decay: bool = True
    clip: float | None = None
    half: bool = False
    history: list[dict[str, float]] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self._ranks = Ranks.join()
        self._share = self._ranks.share(self.batch)
        self._device = next(self.network.parameters()).device
        self._peaks = [group["lr"] for group in self.optimiser.param_groups]
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=self.half)
        self._elapsed_s = 0.0

    def resume(self) -> None:
        if self.checkpoint is None:
            raise PbnnError("A fit can be resumed only from a checkpoint: name its file.")
        state = self._ranks.leaders(read_checkpoint(self.checkpoint) if self._ranks.leads else {})
        for name, value in self.settings.items():
            if (was := state["settings"].get(name)) != value:
                raise PbnnError(
                    f"The checkpoint {self.checkpoint} was made with {name} = {was}, not {value}. "
                    "Resume with the same settings, or write to another file."
                )
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        if self.half and state.get("scaler"):
            self._scaler.load_state_dict(state["scaler"])
        self.history, self._elapsed_s = state["history"], state["elapsed_s"]

    def run(self, report: Report) -> None:
        """Fit to the end. However else it stops, the checkpoint holds the last good state."""
        forward = self.network
        if self._ranks.count > 1:
            # A static graph lets some weights go unused, as heads for deep supervision do.
            forward = nn.parallel.DistributedDataParallel(forward, static_graph=True)
            # It says so of 1 x 1 kernels, whose two memory layouts are one and the same.
            warnings.filterwarnings("ignore", "Grad strides do not match bucket view")
        keeps = self.checkpoint is not None and self._ranks.leads
        good, remembered, saved = None, -math.inf, time.monotonic()
        try:
            with self._own_randomness() as generator:
                while (done := self._done()) < 1:
                    started = time.monotonic()
                    due = keeps and started - remembered > _REMEMBER_EVERY_S
                    state = self._state() if due else None
                    self._step(forward, generator, done)
                    # Only a step's loss shows whether the weights that it began with were good.
                    if state and self._excess(self.history[-1]) < _GOOD:
                        good, remembered = state, started
                    self._elapsed_s += time.monotonic() - started
                    figures = {"step": len(self.history), **self.history[-1]}
                    report(Progress("Fitting", min(self._done(), 1), figures))
                    if good and started - saved > _CHECKPOINT_EVERY_S:
                        self._save(good)
                        saved = started
            good = self._state() if keeps else None
        finally:
            if good:
                self._save(good)

    @contextmanager
    def _own_randomness(self) -> Iterator[torch.Generator]:
        """Flipout's noise is the same on every rank, and the caller's generator is left alone."""
        layers = bayesian_layers(self.network).values()
        generator = torch.Generator(self._device)
        for layer in layers:
            layer.noise = Noise(generator, self._share, self.batch)
        try:
            with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
                yield generator
        finally:
            for layer in layers:
                layer.noise = Noise()

    def _done(self) -> float:
        by_steps = len(self.history) / self.steps if self.steps else 1
        if not self.minutes:
            return by_steps
        return max(by_steps, self._ranks.leaders(self._elapsed_s) / (60 * self.minutes))

    def _step(self, forward: nn.Module, generator: torch.Generator, done: float) -> None:
        step = len(self.history)
        for group, peak in zip(self.optimiser.param_groups, self._peaks, strict=True):
            group["lr"] = peak * (min(0.05 + done / _WARM_UP, 1 - done) if self.decay else 1)
        generator.manual_seed(hash((self.seed, step)) % 2**63)
        self._seed_dropout(hash((self.seed, step, self._ranks.rank)) % 2**63)
        inputs, *targets = (part.to(self._device) for part in self.examples(step, self._share))
        if self.half:
            with torch.autocast(self._device.type, torch.float16):
                outputs = forward(inputs).float()
        else:
            outputs = forward(inputs)
        loss, figures = self.loss(*(self._ranks.whole(t, self.batch) for t in (outputs, *targets)))
        self.optimiser.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self.optimiser)
        weights = [each for group in self.optimiser.param_groups for each in group["params"]]
        norm = nn.utils.get_total_norm([each.grad for each in weights if each.grad is not None])
        if self.clip:
            nn.utils.clip_grads_with_norm_(weights, self.clip, norm)
        figures = {"loss": loss.item(), **figures}
        # In half precision a gradient that overflows is routine: the scaler skips that step.
        finite = math.isfinite(figures["loss"]) and (self.half or norm.isfinite())
        if not finite or self._lost():
            kept = f" {self.checkpoint} holds its last good state." if self.checkpoint else ""
            advice = "Lower the learning rate" + ", or fit in float32" * self.half
            raise PbnnError(f"The fit diverged at step {step}. {advice}.{kept if step else ''}")
        self._scaler.step(self.optimiser)
        self._scaler.update()
        self.history.append(figures)

    def _seed_dropout(self, seed: int) -> None:
        # torch.manual_seed records a traceback for each kind of GPU, which outlasts a small step.
        cpu = self._device.type == "cpu"
        (torch.default_generator.manual_seed if cpu else torch.manual_seed)(seed)

    def _excess(self, figures: dict[str, float]) -> float:
        return figures["loss"] / (1 + abs(self.history[0]["loss"]))

    def _lost(self) -> bool:
        recent = self.history[-_LOST_STEPS:]
        return len(recent) == _LOST_STEPS and all(self._excess(each) > _LOST for each in recent)

    def _state(self) -> dict[str, Any]:
        parts = {"network": self.network, "optimiser": self.optimiser, "scaler": self._scaler}
        state = {name: copy.deepcopy(part.state_dict()) for name, part in parts.items()}  # type: ignore[attr-defined]
        return state | {"history": self.history.copy(), "elapsed_s": self._elapsed_s}

    def _save(self, state: dict[str, Any]) -> None:
        assert self.checkpoint is not None
        write_checkpoint(self.checkpoint, state | {"settings": self.settings})
