"""The `napari-pbnn` command. Each subcommand imports what it needs only when it runs."""

import io
import sys
from collections.abc import Sequence

import typer

from napari_pbnn.cli import (
    calibrate,
    check,
    evaluate,
    explain,
    figure,
    fitting,
    predict,
    prepare,
    report,
    review,
    view,
)
from napari_pbnn.cli.printing import say
from napari_pbnn.errors import PbnnError, is_out_of_memory
from napari_pbnn.results.notices import INTENDED_USE

app = typer.Typer(
    help=f"Brain-tumour segmentation with uncertainty. {INTENDED_USE}",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (view.view, predict.predict, evaluate.evaluate, check.check, prepare.prepare):
    app.command(rich_help_panel="Scans")(command)
for command in (review.review, report.report, explain.explain, figure.figure):
    app.command(rich_help_panel="Review and error analysis")(command)
for command in (
    fitting.train,
    fitting.sensitivity,
    fitting.bayesianize,
    calibrate.calibrate,
    fitting.ensemble,
):
    app.command(rich_help_panel="Models")(command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. What the user can mend ends with one message and exit status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A case's name may not fit the console.
    try:
        app(arguments, prog_name="napari-pbnn")
    except PbnnError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        say(f"Error: Out of memory. Close other programs, or choose another --device. {error}")
        sys.exit(2)
