"""The flags that say how to read a case, shared by every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from napari_pbnn.cases.options import LABEL_SCHEMES, ReadOptions
from napari_pbnn.cases.roles import SEQUENCE_LABELS


def _flag(name: str, metavar: str | None, text: str, default: Any = None) -> inspect.Parameter:
    """Describe one field of `ReadOptions` to typer; a flag without a metavar is a switch."""
    option = typer.Option(
        "--" + name.replace("_", "-"),
        metavar=metavar,
        help=text,
        show_default=False,
        rich_help_panel="Reading scans",
    )
    kind = str | None if metavar else bool
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )


_FLAGS = (
    *(
        _flag(name, "SCAN", f"The {label}: a file, a name pattern, a DICOM series number, or none.")
        for name, label in SEQUENCE_LABELS.items()
    ),
    _flag("truth", "SCAN", "The true segmentation: a file, a name pattern, or none."),
    _flag("order", "LIST", "What 4-D or numbered files hold, such as flair,t1,t1ce,t2."),
    _flag("labels", "SCHEME", f"Tumour labels, such as 1,2,4; or {', '.join(LABEL_SCHEMES)}."),
    _flag("trust_header", "images|truth", "Whose header is right where the two conflict."),
    _flag("brain_mask", "SCAN", "Keep only what is inside this mask."),
    _flag("only", "NAME", "Of several cases or DICOM studies, those with this name or pattern."),
    _flag("allow_missing", None, "Accept a case that lacks one sequence.", False),
    _flag("confirm_roles", None, "Accept the DICOM series' roles, and remember them.", False),
)


def with_read_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the reading flags, and pass them to it as ``read_options``."""
    signature = inspect.signature(command, eval_str=True)
    own = [each for each in signature.parameters.values() if each.name != "read_options"]

    @functools.wraps(command)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        given = {flag.name: kwargs.pop(flag.name, None) for flag in _FLAGS}
        options = ReadOptions(**{name: value for name, value in given.items() if value})
        return command(*args, read_options=options, **kwargs)

    wrapper.__signature__ = signature.replace(parameters=[*own, *_FLAGS])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in (*own, *_FLAGS)}
    return wrapper
