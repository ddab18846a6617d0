"""The ``dataset.json`` of a Decathlon or nnU-Net data set."""

import json
import re
from pathlib import Path
from typing import Any

from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import role_of
from napari_pbnn.io.options import SKIP

FILE_NAME = "dataset.json"
_WAY_OUT = "Mend it, or move it away; for scans, --order and --labels can say the same."
_NOT_TUMOUR = re.compile(r"background|cavity|resect|ignore|^rc$", re.IGNORECASE)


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


def tumour_labels(file: Path) -> tuple[int, ...] | None:
    """The labels whose names do not rule out tumour; None if the file names no labels."""
    tumour, other = _labels(file)
    return tuple(sorted(tumour - other)) or None


def other_labels(file: Path) -> set[int]:
    """The labels whose names do."""
    return _labels(file)[1]


def _labels(file: Path) -> tuple[set[int], set[int]]:
    labels = _load(file).get("labels")
    tumour: set[int] = set()
    other = {0}
    if not isinstance(labels, dict):
        return tumour, other
    try:
        for key, value in labels.items():
            # The Decathlon maps numbers to names, nnU-Net names to one number or several.
            name, numbers = (value, key) if key.strip().isdigit() else (key, value)
            numbers = numbers if isinstance(numbers, list) else [numbers]
            (other if _NOT_TUMOUR.search(str(name)) else tumour).update(map(int, numbers))
    except (TypeError, ValueError, OverflowError) as error:
        raise PbnnError(
            f"In {file.name}, the label {key!r} has no whole number. {_WAY_OUT}"
        ) from error
    return tumour, other


def _load(file: Path) -> dict[str, Any]:
    try:
        content = file.read_bytes()
        record = json.loads(content.decode(json.detect_encoding(content), "replace"))
        return {key.lower(): value for key, value in record.items()}
    except OSError as error:
        raise PbnnError(f"{file.name} cannot be read: {error.strerror}.") from error
    except (ValueError, AttributeError) as error:
        raise PbnnError(f"{file.name} is not a valid JSON object ({error}). {_WAY_OUT}") from error
