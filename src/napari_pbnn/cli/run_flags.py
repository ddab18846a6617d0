"""The flags that say how to sample, shared by the commands that show or write a result."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from napari_pbnn.cli import options
from napari_pbnn.cli.flag_groups import Command, flag, with_flags
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.settings import DEFAULT_THRESHOLD, Settings, check_thresholds

_FLAGS = (
    flag("model", options.ModelOption, "default"),
    flag("method", options.Method, Settings.method),
    flag("samples", options.Samples, Settings.samples),
    flag("seed", options.Seed, Settings.seed),
    flag("exact", options.Exact, Settings.exact),
    flag("threshold", options.Threshold, DEFAULT_THRESHOLD),
    flag("device", options.Device, "auto"),
)
_SETTINGS = tuple(each.name for each in fields(Settings))


class RunFlags:
    """Their values, checked. A saved result keeps its own for those that were not typed."""

    def __init__(self, **typed: Any) -> None:
        self._typed = typed
        values = {each.name: each.default for each in _FLAGS} | typed
        self.model: str = values["model"]
        self.threshold: float = values["threshold"]
        self.device: str = values["device"]
        self.settings = Settings(**self.typed_settings)
        check_thresholds(self.threshold)

    def typed(self, *names: str) -> dict[str, Any]:
        return {name: self._typed[name] for name in names if name in self._typed}

    @property
    def typed_settings(self) -> dict[str, Any]:
        return self.typed(*_SETTINGS)

    @property
    def typed_sampling(self) -> dict[str, Any]:
        """The typed flags that only sampling could obey."""
        return self.typed("model", *_SETTINGS)


def with_run_flags(*but: str) -> Callable[[Command], Command]:
    """Give a command these flags, `but` the named ones, and pass them to it as ``run``."""
    flags = [each for each in _FLAGS if each.name not in but]
    return lambda command: with_flags(command, "run", flags, RunFlags)


def refuse(typed: dict[str, Any], why: str) -> None:
    """Rather than ignore a flag."""
    if typed:
        raise PbnnError(f"{why}, so --{next(iter(typed))} cannot apply. Leave it out.")
