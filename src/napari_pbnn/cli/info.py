"""`napari-pbnn info`."""

import json
import platform
import re
import sys
from importlib import metadata
from typing import Any

from napari_pbnn import user_folders
from napari_pbnn.cli import options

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
