"""A case as JSON and arrays, for saved results to embed."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import SEQUENCES, Case, CaseWarning, Footprint
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.origin import Origin
from napari_pbnn.data.regions import LabelScheme
from napari_pbnn.errors import PbnnError, refuse_newer
from napari_pbnn.io.labels import LabelMap, labels_in, scheme_of
from napari_pbnn.io.options import AUTO

VERSION = 2
_BY_HEADER = "truth_by_"


def case_to_record(case: Case) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Everything but `display_id`, with each array cropped to its non-zero box.

    To keep the images out of a record, give ``case.without_images()``.
    """
    whole = {**case.sequences, "truth": case.truth, "truth_labels": case.truth_labels}
    whole |= {_BY_HEADER + name: mask for name, mask in case.truth_by_header.items()}
    footprint = None
    if case.footprint:
        whole |= {"brain": case.brain, "uncovered": ~case.covered}
        footprint = {"sequences": case.footprint.sequences, "fingerprint": case.fingerprint}
    arrays, corners = {}, {}
    for name, array in whole.items():
        if array is not None:
            box = nonzero_box(array)
            arrays[name] = np.ascontiguousarray(array[box])
            corners[name] = [axis.start for axis in box]
    record = {
        "version": VERSION,
        "name": case.name,
        "geometry": case.geometry.to_json(),
        "corners": corners,
        "warnings": [asdict(warning) for warning in case.warnings],
        "synthetic": case.synthetic,
        "origins": {name: origin.to_json() for name, origin in case.origins.items()},
        "prepared": case.prepared,
        "truth_scheme": case.truth_scheme and asdict(case.truth_scheme),
        "label_choice": case.label_choice,
        "footprint": footprint,
    }
    return record, arrays


def case_from_record(record: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Case:
    """The inverse of `case_to_record`."""
    try:
        refuse_newer("This case", record["version"], VERSION)
        geometry = Geometry.from_json(record["geometry"])
        whole = {}
        for name, corner in record["corners"].items():
            part = arrays[name]
            box = tuple(slice(at, at + size) for at, size in zip(corner, part.shape, strict=True))
            whole[name] = np.zeros(geometry.shape, part.dtype)
            whole[name][box] = part
        if footprint := record.get("footprint"):
            names, fingerprint = tuple(footprint["sequences"]), footprint["fingerprint"]
            footprint = Footprint(names, fingerprint, whole["brain"], ~whole["uncovered"])
        return Case(
            record["name"],
            {name: whole[name] for name in SEQUENCES if name in whole},
            geometry,
            whole.get("truth"),
            truth_labels=whole.get("truth_labels"),
            truth_scheme=_scheme_of(record, whole),
            label_choice=record.get("label_choice", AUTO),
            truth_by_header={
                name.removeprefix(_BY_HEADER): mask
                for name, mask in whole.items()
                if name.startswith(_BY_HEADER)
            },
            warnings=tuple(CaseWarning(**warning) for warning in record["warnings"]),
            synthetic=record["synthetic"],
            origins={name: Origin.from_json(each) for name, each in record["origins"].items()},
            prepared=record["prepared"],
            footprint=footprint,
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise PbnnError(
            f"The saved case is damaged ({error!r}). Open the original scans instead."
        ) from error


def _scheme_of(record: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> LabelScheme | None:
    """The truth's scheme. Version 1 kept none, so it is worked out from the labels."""
    if record["version"] > 1:
        return record["truth_scheme"] and LabelScheme(**record["truth_scheme"])
    if (labels := arrays.get("truth_labels")) is None or "truth" not in arrays:
        return None
    scheme = scheme_of(LabelMap(labels, labels_in(labels), record["name"]))
    counted = labels_in(labels[arrays["truth"]])
    return scheme if counted == labels_in(labels) & set(scheme.tumour) else scheme.only(counted)
