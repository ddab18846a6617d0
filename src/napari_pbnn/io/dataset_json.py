"""The ``dataset.json`` of a Decathlon or nnU-Net data set."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.regions import LabelScheme
from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import role_of, stem
from napari_pbnn.io.label_names import LabelNames
from napari_pbnn.io.options import SKIP
from napari_pbnn.io.tables import read_text

FILE_NAME = "dataset.json"
_WAY_OUT = "Mend it, or move it away; for scans, --order and --labels can say the same."
_LABEL_KEYS = ("labels", "label_names", "classes", "regions")
_NAME_FIELDS = ("name", "label", "description")
_NUMBER_FIELDS = ("value", "values", "labels", "label", "id", "index")
_NUMBERS = re.compile(r"[\s(\['\"]*(\d+(\.0+)?(?![.\d])[\s,;+)\]'\"]*)+")


def channel_order(file: Path) -> tuple[str, ...]:
    """The channels' roles by index; empty if the file does not name them unmistakably."""
    record = _load(file)
    names = record.get("channel_names") or record.get("modality") or {}
    try:
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        by_index = {
            int(index): role_of(str(name)) for index, name in pairs if str(index).strip().isdigit()
        }
        roles = [by_index[index] for index in range(len(by_index))]
    except (TypeError, ValueError, KeyError):
        return ()
    known = [role for role in roles if role in SEQUENCES]
    if len(known) < 3 or len(set(known)) < len(known):
        return ()
    return tuple(role if role in SEQUENCES else SKIP for role in roles)


def label_names(*files: Path | None) -> LabelNames:
    """The labels' names, from the first of these descriptions that gives any."""
    for file in filter(None, files):
        record, names = _load(file), defaultdict[str, list[int]](list)
        for key in filter(record.get, _LABEL_KEYS):
            for name, labels in _named_labels(file, key, record[key]):
                names[name] += labels
        if any(map(any, names.values())):
            return dict(names)
    return {}


def description_beside(image: Path | None) -> Path | None:
    """The description of one label file, such as ``truth.json`` beside ``truth.nii.gz``."""
    file = image and image.with_name(f"{stem(image.name) or image.stem}.json")
    return file if file and file.is_file() else None


def write_label_names(file: Path, scheme: LabelScheme) -> None:
    """Describe a label file, so that it reads back with the same regions."""
    with atomic_file(file) as partial:
        partial.write_text(json.dumps({"labels": dict(scheme.regions)}), encoding="ascii")


def _named_labels(file: Path, key: str, listed: Any) -> Iterator[tuple[str, list[int]]]:
    """The Decathlon maps numbers to names, and nnU-Net names to one number or a region's list."""
    if not isinstance(listed, dict | list):
        raise PbnnError(f"In {file.name}, {key!r} is no list of labels. {_WAY_OUT}")
    for left, right in listed.items() if isinstance(listed, dict) else enumerate(listed):
        name, numbers = (right, left) if _NUMBERS.fullmatch(str(left)) else (left, right)
        if isinstance(right, dict):  # A record such as {"name": "oedema", "value": 2}.
            entry = {field.lower(): value for field, value in right.items()}
            name = next((entry[f] for f in _NAME_FIELDS if isinstance(entry.get(f), str)), name)
            given = [entry[f] for f in _NUMBER_FIELDS if _NUMBERS.fullmatch(str(entry.get(f)))]
            numbers = given[0] if given else numbers
        if not isinstance(name, str):
            raise PbnnError(f"In {file.name}, the label {left!r} has no name. {_WAY_OUT}")
        if numbers != [] and not _NUMBERS.fullmatch(str(numbers)):
            raise PbnnError(f"In {file.name}, the label {name!r} has no whole number. {_WAY_OUT}")
        yield name, [int(number) for number in re.findall(r"(?<![.\d])\d+", str(numbers))]


def _load(file: Path) -> dict[str, Any]:
    try:
        return {key.strip().lower(): value for key, value in json.loads(read_text(file)).items()}
    except (ValueError, AttributeError) as error:
        raise PbnnError(f"{file.name} is not a valid JSON object ({error}). {_WAY_OUT}") from error
