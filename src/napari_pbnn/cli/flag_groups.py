"""Groups of flags that reach a command as one argument, such as those that describe a run."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Annotated, Any

import typer

from napari_pbnn.cli import options
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.settings import DEFAULT_THRESHOLD, DEFAULT_UNCERTAINTY_THRESHOLD, Settings

Command = Callable[..., Any]

_CONTEXT = "context"


def flag(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
    """Describe a flag to typer, as a parameter of the command would."""
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)


def section_flag(
    section: str, name: str, metavar: str | None, text: str, kind: Any = str
) -> inspect.Parameter:
    """A flag without a default, in a section of the help. Without a metavar it is a switch."""
    option = typer.Option(
        "--" + name.replace("_", "-"), metavar=metavar, help=text, rich_help_panel=section
    )
    if metavar:
        return flag(name, Annotated[kind | None, option])
    return flag(name, Annotated[bool, option], False)


def with_flags(
    command: Command, name: str, flags: Sequence[inspect.Parameter], gather: Callable[..., Any]
) -> Command:
    """Put `flags` in the place of the command's parameter `name`.

    That parameter gets what `gather` makes of those of them that the user typed.
    """
    signature = inspect.signature(command, eval_str=True)
    parameters = {each.name: each for each in (*signature.parameters.values(), *flags)}
    del parameters[name]
    parameters.setdefault(_CONTEXT, flag(_CONTEXT, typer.Context, inspect.Parameter.empty))

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> Any:
        values = {each.name: arguments.pop(each.name) for each in flags}
        gathered = gather(**typed(arguments[_CONTEXT], **values))
        if _CONTEXT not in signature.parameters:
            del arguments[_CONTEXT]
        return command(**arguments, **{name: gathered})

    wrapper.__signature__ = signature.replace(parameters=[*parameters.values()])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return wrapper


def typed(context: typer.Context, **flags: Any) -> dict[str, Any]:
    """Those of the flags that the user typed."""
    sources = {name: context.get_parameter_source(name) for name in flags}
    return {name: flags[name] for name, by in sources.items() if by and by.name != "DEFAULT"}


_RUN_FLAGS = (
    flag("model", options.ModelOption, "default"),
    flag("method", options.Method, Settings.method),
    flag("samples", options.Samples, Settings.samples),
    flag("seed", options.Seed, Settings.seed),
    flag("exact", options.Exact, Settings.exact),
    flag("threshold", options.Threshold, DEFAULT_THRESHOLD),
    flag("device", options.Device, "auto"),
)
_EXTRA_RUN_FLAGS = (
    flag("predictions", options.Predictions),
    flag("uncertainty_threshold", options.UncertaintyThreshold, DEFAULT_UNCERTAINTY_THRESHOLD),
)


class RunFlags:
    """The flags that the user typed, and the `Run` that they describe.

    Attributes
    ----------
    asked
        Arguments for `Run.changed`. A saved result or a review keeps its own values for the rest.
    """

    def __init__(self, device: str = "auto", **asked: Any) -> None:
        from napari_pbnn.runs.run import Run

        self.device, self.asked = device, asked
        self.run = Run().changed(**asked)
        if self.run.predictions:
            refuse(self.typed_sampling, "With --predictions, nothing is sampled")

    def typed(self, *names: str) -> dict[str, Any]:
        return {name: self.asked[name] for name in names if name in self.asked}

    @property
    def typed_sampling(self) -> dict[str, Any]:
        """The typed flags that only sampling could obey."""
        return self.typed("model", *(each.name for each in fields(Settings)))


def with_run_flags(*but: str, also: str = "") -> Callable[[Command], Command]:
    """Give a command the flags of a run, `but` the named ones, and pass them to it as ``flags``.

    `also` adds "predictions" or "uncertainty_threshold".
    """
    chosen = [each for each in _RUN_FLAGS if each.name not in but]
    chosen += [each for each in _EXTRA_RUN_FLAGS if each.name == also]
    return lambda command: with_flags(command, "flags", chosen, RunFlags)


def refuse(typed: dict[str, Any], why: str) -> None:
    """Refuse the first of these flags rather than ignore it."""
    if typed:
        name = next(iter(typed)).replace("_", "-")
        raise PbnnError(f"{why}, so --{name} cannot apply. Leave it out.")
