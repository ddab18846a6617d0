"""From arrays in memory, or a MONAI dictionary, to a `Case`. Nothing here imports torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import LPS_TO_RAS
from napari_pbnn.data.regions import REGIONS, WHOLE, nested
from napari_pbnn.data.resampling import resample
from napari_pbnn.data.sequences import ROLE_LABELS, check_sequences
from napari_pbnn.data.volume import Volume, check_shape, checked_grid
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_assembly import assemble
from napari_pbnn.io.file_names import role_of, stem
from napari_pbnn.io.options import AUTO, SKIP, ReadOptions


def case_from_arrays(
    name: str,
    sequences: Mapping[str, ArrayLike],
    affine: ArrayLike,
    truth: ArrayLike | Mapping[str, ArrayLike] | None = None,
    *,
    labels: str = AUTO,
) -> Case:
    """Make a case of 3-D arrays or tensors on one grid, with the cleaning and checks of a file.

    Parameters
    ----------
    name
        What reports call the case.
    sequences
        Three or all of "t1", "t1ce", "t2" and "flair", in any axis order. They are not changed.
    affine
        The 4 x 4 matrix from the arrays' indices to RAS millimetres, as nibabel gives it.
    truth
        A label map, or masks by the names "whole", "core" and "enhancing".
    labels
        What the label map's numbers mean, as for ``--labels``: "brats2023", for example.

    Raises
    ------
    PbnnError
        If the arrays differ in shape or could be no scans, or if the truth cannot be theirs.
    """
    check_sequences(sequences)
    masks = truth if isinstance(truth, Mapping) else {}
    given = {**sequences, **({} if truth is None or masks else {"truth": truth})}
    volumes = {role: _volume(ROLE_LABELS[role], each, affine) for role, each in given.items()}
    regions = {region: _volume("Truth", mask, affine) for region, mask in masks.items()}
    first, *others = (*volumes.values(), *regions.values())
    if odd := next((each for each in others if each.grid.shape != first.grid.shape), None):
        raise PbnnError(
            f"{odd.label} has the shape {odd.grid.shape}, but {first.label} has "
            f"{first.grid.shape}. Open the files instead: they may lie on different grids."
        )
    return _assembled(name, volumes, regions, labels)


def case_from_monai(
    data: Mapping[str, Any],
    order: Sequence[str] | str = (),
    *,
    regions: Sequence[str] = (),
    labels: str = AUTO,
    name: str | None = None,
) -> Case:
    """Make a case of the dictionary that MONAI's transforms give, or of a batch of one.

    Each image lies where its `MetaTensor` says, so transforms that turn or resample it are
    followed. A plain array needs its affine in ``data["<key>_meta_dict"]``.

    Parameters
    ----------
    data
        The sequences, as the channels of "image" or under keys such as "t1c" and "flair". The
        truth may be under "label" or "seg".
    order
        What the channels of "image" are, such as ``("flair", "t1", "t1ce", "t2")``. It is never
        guessed, since data sets differ in it.
    regions
        What the truth's channels are, if it has several. After MONAI's conversion of BraTS labels
        they are ``("core", "whole", "enhancing")``.
    labels
        What the numbers in a truth of one channel mean, as for ``--labels``.
    name
        What reports call the case. By default it is the name of the first image's file.
    """
    if "image" in data:
        keys = {"image": ReadOptions(order=order if isinstance(order, str) else tuple(order)).order}
        if not order:
            raise PbnnError("Say what the channels of 'image' are, as in order='t1,t1ce,t2,flair'.")
    else:
        keys = {}
    for key, value in data.items():
        # A key such as "pred_label" must not pass for the truth.
        role = role_of(str(key))
        known = role != "truth" or key in ("label", "seg", "truth")
        if role and known and len(getattr(value, "shape", ())) >= 3:
            keys[key] = tuple(regions) if role == "truth" and regions else (role,)
    volumes: dict[str, Volume] = {}
    for key, roles in keys.items():
        meta = _meta(data, key)
        affine = as_array(meta["affine"], np.float64).reshape(-1, 4)
        if meta.get("space") in ("LPS", ["LPS"]):
            affine = LPS_TO_RAS @ affine
        for role, channel in zip(roles, _channels(key, data[key], len(roles)), strict=True):
            if role in volumes:
                raise PbnnError(f"The dictionary holds {role} twice. Leave {key!r} out.")
            if role != SKIP:
                volumes[role] = _volume(ROLE_LABELS.get(role, "Truth"), channel, affine)
    masks = {region: volumes.pop(region) for region in regions if region in volumes}
    check_sequences(volumes.keys() - {"truth"})
    file = np.ravel(_meta(data, next(iter(keys))).get("filename_or_obj", ""))[0]
    return _assembled(name or stem(Path(str(file)).name) or "case", volumes, masks, labels)


def as_array(values: Any, dtype: type = np.float32) -> NDArray[Any]:
    """An array, or a tensor on any device, as a NumPy array. It may share memory with `values`."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.double() if dtype is np.float64 else values.float()).numpy()
    try:
        return np.asarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise PbnnError(f"An array of numbers is needed: {error}") from error


def _volume(label: str, values: Any, affine: ArrayLike) -> Volume:
    array = np.array(as_array(values))
    check_shape(label, array.shape)
    if array.ndim != 3:
        raise PbnnError(f"{label} has the shape {array.shape}, but 3-D is needed.")
    grid = checked_grid(label, array.shape, as_array(affine, np.float64))
    return Volume(array, Geometry(grid), label)


def _assembled(
    name: str, volumes: dict[str, Volume], regions: Mapping[str, Volume], labels: str
) -> Case:
    """The case of these volumes by role. `regions` are its truth, if that is no label map."""
    if regions:
        if WHOLE not in regions or not regions.keys() <= set(REGIONS):
            raise PbnnError(f"A truth's masks are {WHOLE!r}, and may be {', '.join(REGIONS[1:])}.")
        if not all(np.isin(each.array, (0, 1)).all() for each in regions.values()):
            raise PbnnError("A region's mask may hold only 0 and 1.")
        volumes, labels = volumes | {"truth": regions[WHOLE]}, AUTO
    # A truth that is named is refused when it is unusable, where another is only left out.
    case = assemble(name, volumes, ReadOptions(truth="given", labels=labels))
    if len(regions) < 2:
        return case if labels == AUTO else case.changed(label_choice=labels.strip().lower())
    masks = {r: resample(v.array > 0, v.grid, case.geometry.working) for r, v in regions.items()}
    for region, inside in nested(masks).items():
        if (inside != masks[region]).any():
            raise PbnnError(f"The mask of {region!r} does not lie within the larger regions.")
    return case.with_truth(masks).changed(warnings=case.warnings)


def _meta(data: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    meta = getattr(data[key], "meta", None) or data.get(f"{key}_meta_dict", {})
    if "affine" not in meta:
        raise PbnnError(f"{key!r} has no affine. Load it as a MetaTensor, or use case_from_arrays.")
    return meta


def _channels(key: str, values: Any, count: int) -> NDArray[np.float32]:
    """A tensor's volumes, as (channel, x, y, z), whether its channels came first or last."""
    array = as_array(values)
    array = array[0] if array.ndim == 5 and len(array) == 1 else array
    array = array[None] if array.ndim == 3 else array
    if array.ndim != 4 or count not in (array.shape[0], array.shape[-1]):
        raise PbnnError(
            f"{key!r} has the shape {array.shape}, which is not {count} volume{'s' * (count > 1)}. "
            "Give one case at a time, and name every channel in `order` or `regions`."
        )
    return array if len(array) == count else np.moveaxis(array, -1, 0)
