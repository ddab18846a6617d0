"""`napari-pbnn info` and `napari-pbnn check-device`: what this machine has, and if it works."""

import json
import platform
import re
import sys
from dataclasses import asdict
from importlib import metadata
from typing import Annotated, Any

import typer

from napari_pbnn import user_folders
from napari_pbnn.cli import options
from napari_pbnn.cli.inputs import named_files, read_one, with_read_options
from napari_pbnn.cli.printing import say, with_progress
from napari_pbnn.io.options import ReadOptions

_OPTIONAL = ("PyQt6", "PySide6", "PyQt5")


def info(as_json: options.Json = False) -> None:
    """Print versions, devices, models and folders, for a bug report.

    It reads no scan, and names no case.

    \b
    Examples:
      napari-pbnn info
    """
    sections = {
        "system": {
            "napari-pbnn": metadata.version("napari-pbnn"),
            "Python": f"{platform.python_version()} ({sys.executable})",
            "platform": platform.platform(),
        },
        "packages": _packages(),
        "devices": _devices(),
        "models": _models(),
        "folders": {
            "cache": str(user_folders.cache_folder()),
            "settings": str(user_folders.config_folder()),
            "data": str(user_folders.data_folder()),
        },
    }
    if as_json:
        print(json.dumps({"format_version": 1, **sections}, indent=2))
        return
    for title, facts in sections.items():
        print(
            title.capitalize(), *(f"{name:<20}{fact}" for name, fact in facts.items()), sep="\n  "
        )


@with_read_options
def check_device(
    read_options: ReadOptions,
    case: options.CaseArgument = None,
    model: options.ModelOption = "default",
    samples: options.Samples = 100,
    device: options.Device = "cuda",
    repeats: Annotated[
        int, typer.Option(min=1, metavar="N", help="Timed runs after the first.")
    ] = 3,
    as_json: options.Json = False,
) -> None:
    """Check that a GPU gives the same samples as the CPU, and time it.

    Without a CASE it uses a phantom of a brain's size. It neither reads nor fills the cache. The
    exit status is 1 if the two disagree.

    \b
    Examples:
      napari-pbnn check-device
      napari-pbnn check-device scans/case_1 --device mps --samples 20
    """
    from napari_pbnn.data.phantom import phantom
    from napari_pbnn.models.model import load_model
    from napari_pbnn.runs.settings import Settings
    from napari_pbnn.sampling.device_check import check_against_cpu
    from napari_pbnn.sampling.devices import choose_device

    settings, chosen, loaded = Settings(samples=samples), choose_device(device), load_model(model)
    paths = case or named_files(read_options)
    scans = read_one(paths, read_options)[0] if paths else phantom()
    steps = check_against_cpu(scans, loaded, settings, str(chosen), repeats)
    runs = with_progress("Sampling", steps)
    if as_json:
        print(json.dumps({"format_version": 1, "runs": list(map(asdict, runs))}, indent=2))
    else:
        print(f"{runs[0].samples} samples of {loaded.name} on {runs[0].device}")
        for run in runs:
            memory = "" if run.peak_gpu_gb is None else f"; at most {run.peak_gpu_gb:.1f} GB of GPU"
            print(
                f"  {'--exact' if run.exact else 'By default'}, in {run.precision} precision: "
                f"{'agrees' if run.agrees else 'DISAGREES'} with the CPU's single draws, differing "
                f"by up to {run.difference:.1e} where {run.limit} is allowed.\n"
                f"    {run.set_up_s:.3f} s to set up and {run.sampling_s:.3f} s to sample; "
                f"{run.first_s:.3f} s in all the first time{memory}."
            )
    if not all(run.agrees for run in runs):
        remedy = "--exact" if all(run.agrees for run in runs if run.exact) else "another --device"
        say(f"These samples cannot be trusted. Use {remedy}, and report this with `info`'s output.")
        raise typer.Exit(1)


def _packages() -> dict[str, str]:
    """All that the package or an extra of its users' requires, and the Qt bindings."""
    lines = metadata.requires("napari-pbnn") or ()
    required = (line for line in lines if not re.search(r"extra == .(dev|test)\b", line))
    names = {re.split(r"[^\w.-]", line)[0] for line in required} - {"napari-pbnn"}
    versions = {}
    for name in sorted(names.union(_OPTIONAL), key=str.lower):
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            versions[name] = "not installed"
    return versions


def _devices() -> dict[str, Any]:
    try:
        import torch

        from napari_pbnn.sampling.devices import choose_device
    except (ImportError, OSError) as error:  # The very fault that a report may be about.
        return {"torch": f"cannot be loaded: {error}"}
    devices = {"cpu": f"{platform.machine()}, {torch.get_num_threads()} threads"}
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        gpu = torch.cuda.get_device_properties(index)
        devices[f"cuda:{index}"] = f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB"
    if torch.backends.mps.is_available():
        devices["mps"] = "available"
    return devices | {"auto": str(choose_device("auto"))}


def _models() -> dict[str, str]:
    from napari_pbnn.errors import PbnnError
    from napari_pbnn.models.card import read_card
    from napari_pbnn.models.model_file import shipped_models
    from napari_pbnn.runs.cache import file_digest

    models = {}
    for name, file in shipped_models().items():
        try:
            card = read_card(file)
            models[name] = (
                f"{file.stat().st_size / 1e6:.1f} MB, SHA-256 {file_digest(file)[:12]}, "
                f"{'calibrated' if card.calibration else 'not calibrated'}; "
                f"{', '.join(card.methods)}"
            )
        except PbnnError as error:
            models[name] = str(error)
    return models
