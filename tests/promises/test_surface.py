"""The first promise: a program that follows the released user docs keeps working.

That covers the documented Python names, commands, flags, file names, JSON keys and CSV columns.
They are broken only where users gain by it, with an upgrade step in the changelog. Everything else
changes freely. surface.txt holds what the releases have documented, and examples.txt their
examples. At a release, run this file to add what is new.
"""

import inspect
from importlib.resources import files
from pathlib import Path
from typing import get_args

import typer
import yaml

import napari_pbnn
from napari_pbnn.cli.main import app
from napari_pbnn.io.options import LABEL_SCHEMES
from napari_pbnn.models.model_file import shipped_models
from napari_pbnn.runs.settings import METHODS

PINNED = Path(__file__).with_name("surface.txt")

# What docs/api.md offers of the objects that the functions return.
MEMBERS = {
    "case": "name sequences truth brain missing warnings geometry.to_stored",
    "model": "card name fingerprint save",
    "result": "probability uncertainty prediction undecided discrepancy volume_ml undecided_ml "
    "warnings case metrics.dice metrics.truth_ml metrics.missed_ml metrics.overcalled_ml "
    "assessment at summary save",
    "assessment": "error_risk inner outer volume_interval_ml expected_dice needs_review "
    "review_reasons withheld promises",
}
NOT_CONSTRUCTED = ("Case", "Model", "Result", "PbnnError", "bayes")


def of_callable(name, function):
    parameters = inspect.signature(function).parameters.values()
    yield f"{name} requires ({', '.join(p.name for p in parameters if p.default is p.empty)})"
    for place, each in enumerate(parameters):
        where = "by keyword" if each.kind is each.KEYWORD_ONLY else f"at {place}"
        default = getattr(each.default, "__name__", None) or repr(each.default)
        default = "" if each.default is each.empty else f" = {default.partition('(')[0]}"
        yield f"{name} takes {each.name} {where}{default}"


def of_api(result, model):
    for module in (napari_pbnn, napari_pbnn.bayes):
        for name in module.__all__:
            yield f"{module.__name__} has {name}"
            if name not in NOT_CONSTRUCTED:
                yield from of_callable(name, getattr(module, name))
    owners = {"case": result.case, "model": model, "result": result}
    for owner, value in (owners | {"assessment": result.assessment()}).items():
        for path in MEMBERS[owner].split():
            member = value
            for part in path.split("."):
                member = getattr(member, part)
            yield f"{owner} has {path}"
            if inspect.ismethod(member):
                yield from of_callable(f"{owner}.{path}", member)
    yield from (f"result.summary() has {key}" for key in result.summary())


def of_commands():
    top = typer.main.get_command(app)
    for name, command in {"": top, **top.commands}.items():
        name = f"napari-pbnn {name}".strip()
        # An argument that was once required may become optional, but not the other way round.
        arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
        required = [p.metavar for p in command.params if p.required]
        optional = [each.strip("[]") for each in arguments if each not in required]
        for count in range(len(optional) + 1):
            yield f"{name} requires ({', '.join(required + optional[:count])})"
        yield from (f"{name} takes {each}" for each in optional)
        for each in command.params:
            many = ", repeated" if each.multiple or each.nargs == -1 else ""
            if each.param_type_name == "argument":
                yield f"{name} takes {each.metavar}{many}"
                continue
            value = "" if each.is_flag else f" VALUE = {each.default}{many}"
            for flag in (*each.opts, *each.secondary_opts):
                yield f"{name} takes {flag}{value}"
                if each.multiple:  # What may be repeated may still be given once.
                    yield f"{name} takes {flag} VALUE = {next(iter(each.default or ()), None)}"
                choices = words_in(command.callback.__annotations__.get(each.name))
                yield from (f"{name} takes {flag} {choice}" for choice in choices)
    yield from (f"--method may be {method}" for method in METHODS)
    yield from (f"--labels may be {scheme}" for scheme in LABEL_SCHEMES)
    yield from (f"--model may be {model}" for model in shipped_models())


def words_in(annotation):
    """The values of any `Literal` within it."""
    for part in get_args(annotation):
        yield from [part] if isinstance(part, str) else words_in(part)


def of_plugin():
    manifest = yaml.safe_load((files(napari_pbnn) / "napari.yaml").read_text(encoding="utf-8"))
    for kind, field in (("commands", "id"), ("widgets", "display_name"), ("sample_data", "key")):
        yield from (f"plugin {kind} has {each[field]}" for each in manifest["contributions"][kind])


def surface(result, model):
    return {*of_api(result, model), *of_commands(), *of_plugin()}


def pinned():
    return set(PINNED.read_text(encoding="utf-8").splitlines())


def test_every_promise_is_kept(small_result, default_model):
    assert sorted(pinned() - surface(small_result, default_model)) == []


if __name__ == "__main__":
    model = napari_pbnn.load_model()
    result = napari_pbnn.predict(napari_pbnn.phantom(small=True), model, samples=12)
    PINNED.write_text("\n".join(sorted(pinned() | surface(result, model))) + "\n", encoding="utf-8")
