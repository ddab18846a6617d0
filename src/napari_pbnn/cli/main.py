"""The `napari-pbnn` command. Each subcommand imports what it needs only when it runs."""

import copy
import glob
import io
import os
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from napari_pbnn.cli import (
    bayesianize,
    calibrate,
    check,
    compare,
    evaluate,
    explain,
    figure,
    gallery,
    importing,
    info,
    layer_study,
    pacs,
    predict,
    prepare,
    report,
    review,
    train,
    view,
)
from napari_pbnn.cli.destinations import CLAIMS
from napari_pbnn.cli.inputs import PATTERN_FLAGS, READING_PANEL
from napari_pbnn.cli.printing import say
from napari_pbnn.errors import PbnnError, is_out_of_memory
from napari_pbnn.runs.notices import INTENDED_USE
from napari_pbnn.torch_loading import why_torch_failed

PANELS: dict[str, tuple[Callable[..., Any], ...]] = {
    "Scans": (
        view.view,
        predict.predict,
        compare.compare,
        evaluate.evaluate,
        check.check,
        prepare.prepare,
    ),
    "Review and error analysis": (
        review.review,
        report.report,
        gallery.gallery,
        gallery.paired,
        explain.explain,
        figure.figure,
    ),
    "Models": (
        importing.import_,
        train.train,
        bayesianize.sensitivity,
        bayesianize.bayesianize,
        calibrate.calibrate,
        train.ensemble,
        layer_study.layer_study,
    ),
    "Help": (info.info, info.check_device),
}

_SHELL_EXPANDS = os.name != "nt"

Sections = dict[str, list[tuple[str, str]]]


class _Command(TyperCommand):
    """Plain help in sections. typer's boxed help cuts long flags, and its plain help has none."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write(_parameters(self, ctx), formatter)


class _Group(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: Sections = defaultdict(list)
        for name, command in self.commands.items():
            first = " ".join((command.help or "").split("\n\n")[0].split())
            sections[getattr(command, "rich_help_panel", None) or "Commands"].append((name, first))
        _write(sections | _parameters(self, ctx), formatter)


def _parameters(command: Any, ctx: Any) -> Sections:
    sections: Sections = defaultdict(list, Arguments=[])
    for parameter in command.get_params(ctx):
        if parameter.param_type_name == "argument":
            sections["Arguments"].append((parameter.metavar, parameter.help))
        elif record := parameter.get_help_record(ctx):
            # typer writes <bool> after a switch, as if it took a value.
            name = ", ".join(sorted(parameter.opts, key=len)) if parameter.is_flag else record[0]
            sections[parameter.rich_help_panel or "Options"].append((name, record[1]))
    return sections


def _write(sections: Sections, formatter: Any) -> None:
    for title in sorted(sections, key=READING_PANEL.__eq__):
        if sections[title]:
            with formatter.section(title):
                formatter.write_dl(sections[title])


app = typer.Typer(
    cls=_Group,
    rich_markup_mode=None,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for panel, commands in PANELS.items():
    for command in commands:
        app.command(cls=_Command, rich_help_panel=panel)(command)
archive = typer.Typer(cls=_Group, rich_markup_mode=None, no_args_is_help=True, help=pacs.HELP)
for command in pacs.COMMANDS:
    archive.command(cls=_Command)(command)
app.add_typer(archive, name="pacs", rich_help_panel="Scans")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"napari-pbnn {version('napari-pbnn')}")
        raise typer.Exit


@app.callback(
    help=f"""Brain-tumour segmentation with uncertainty. {INTENDED_USE}

    \b
    Examples:
      napari-pbnn view
      napari-pbnn predict scans --out results
      napari-pbnn review --help
    """
)
def _top(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    context.with_resource(CLAIMS)


def _app_for(words: list[str]) -> typer.Typer:
    """The app with only the command that is named, since typer builds all that it holds."""
    for command in app.registered_commands:
        if command.callback and words[:1] == [command.callback.__name__.replace("_", "-")]:
            alone = copy.copy(app)
            alone.registered_commands, alone.registered_groups = [command], []
            return alone
    return app


def _expanded(arguments: Sequence[str]) -> Iterator[str]:
    """Expand ~ and wildcards, which Windows leaves to each program.

    typer would do it to every argument, and so turn --only "case_*" into a list of folders.
    """
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if argument.startswith(("~/", "~\\")):
            argument = str(Path.home() / argument[2:])
        if before in PATTERN_FLAGS or {"*", "?"}.isdisjoint(argument):
            yield argument
        else:  # Brackets are common in names on Windows, and no wildcard there.
            yield from sorted(glob.glob(argument.replace("[", "[[]"))) or [argument]  # noqa: PTH207


@contextmanager
def _unwinding_when_terminated(arguments: Sequence[str]) -> Iterator[None]:
    """Have SIGTERM, as from a job scheduler, save checkpoints and clear temporary files.

    A window is left to end at once: napari would show the exit as an error, and stay open.
    """
    windowed = bool(arguments) and arguments[0] in ("view", "review")
    if windowed or threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. What the user can mend ends with one message and exit status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A case's name may not fit the console.
    arguments = sys.argv[1:] if arguments is None else arguments
    words = list(arguments if _SHELL_EXPANDS else _expanded(arguments))
    try:
        with _unwinding_when_terminated(words):
            _app_for(words)(words, prog_name="napari-pbnn")
    except PbnnError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        if not (cause := why_torch_failed(error)):
            raise
        say(f"Error: {cause}")
        sys.exit(2)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        say(f"Error: Out of memory. Close other programs, or choose another --device. {error}")
        sys.exit(2)
