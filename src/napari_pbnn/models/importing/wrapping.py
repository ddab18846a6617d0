"""A bundle or a checkpoint, with what its owner says of it, as a `Model`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import Card, Preprocessing, fault_of, read_card
from napari_pbnn.models.imported import MonaiArchitecture, Scaling, WeightsOrigin
from napari_pbnn.models.importing.bundle import Bundle
from napari_pbnn.models.importing.channels import sequences_named
from napari_pbnn.models.importing.configs import SUFFIXES, class_of, parse_call
from napari_pbnn.models.importing.transforms import STORED_AXES, Pipeline, scaling_of
from napari_pbnn.models.importing.weights import load_weights
from napari_pbnn.models.model import UNBUILDABLE, Model, build_network
from napari_pbnn.models.monai_arguments import NETWORKS

NORMALISATIONS = {
    "nonzero-z-score": Scaling(kind="z-score", nonzero=True),
    "z-score": Scaling(kind="z-score"),
    "min-max": Scaling(kind="percentiles"),
    "none": Scaling(kind="none"),
}

_NETWORK_EXAMPLE = "SegResNet(in_channels=4, out_channels=3, init_filters=16)"
_REGIONS_EXAMPLE = "core=1,3,enhancing=3"
_ALIASES = {"Unet": "UNet", "DynUnet": "DynUNet", "Dynunet": "DynUNet", "BasicUnet": "BasicUNet"}
_FOR_TRAINING = ("deep_supervision", "deep_supr_num", "deep_supr_output")


@dataclass(frozen=True, kw_only=True)
class Given:
    """What the owner says, as the flags of `napari-pbnn import`. Each overrides the bundle."""

    network: str | None = None
    weights: Path | None = None
    key: str | None = None
    sequences: str | None = None
    normalisation: str | None = None
    per_slice: bool = False
    activation: str | None = None
    tumour: str | None = None
    regions: str | None = None
    axes: str | None = None
    window: str | None = None
    overlap: float | None = None
    blend: str | None = None


def import_model(
    source: Path, given: Given | None = None, trained_on: Sequence[str] = ()
) -> tuple[Model, list[str]]:
    """The model, and sentences on what was assumed or left out.

    Parameters
    ----------
    source
        A bundle's folder or config, or a checkpoint.
    trained_on
        The names of the cases that the network has learnt from.
    """
    given = given or Given()
    if not source.exists():
        raise PbnnError(f"There is no bundle or checkpoint {source}.")
    bundle = Bundle(source) if source.is_dir() or source.suffix.lower() in SUFFIXES else None
    if bundle is None:
        _check_enough(source, given)
    try:
        card, notes = _card(bundle, given)
    except ValidationError as error:
        raise PbnnError(f"{source} cannot be imported: {fault_of(error)}.") from error
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise PbnnError(f"{source} has a setting of the wrong kind or size: {error}") from error
    name = bundle.root.name if bundle else source.name
    origin = WeightsOrigin(source=name, cases=tuple(trained_on))
    card = card.model_copy(update={"origin": origin, "terms": bundle.terms() if bundle else ""})
    file = given.weights or (bundle.weights() if bundle else source)
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            network = build_network(card)
            sides = [1] * card.architecture.spatial_dims
            network(torch.zeros(1, card.preprocessing.channels, *sides))
    except UNBUILDABLE as error:
        raise PbnnError(
            f"MONAI cannot make or run a network of these arguments: {error}"
        ) from error
    load_weights(network, file, given.key)
    return Model(card, (network,), Path(name).stem), [*notes, *(bundle.notes if bundle else ())]


def describe(card: Card) -> dict[str, str]:
    """All that was decided for an imported model, for its owner to check."""
    shape, inputs = card.architecture, card.preprocessing
    assert isinstance(shape, MonaiArchitecture) and isinstance(inputs.normalisation, Scaling)
    joined = "the likeliest of outputs" if shape.activation == "sigmoid" else "the sum of classes"
    tumour, *others = (
        f"{joined if own[1:] else 'output'} {', '.join(map(str, own))}" for own in shape.outputs
    )
    window = "the whole image" if shape.spatial_dims == 3 else "whole slices"
    if any(shape.roi):
        sides = " x ".join(str(side or "all") for side in shape.roi)
        window = f"{sides}, overlap {shape.overlap:g}, {shape.blend} blend"
    return {
        "Network": f"{shape.spatial_dims}-D {shape.network.name}",
        "Sequences": ", ".join(SEQUENCE_LABELS[name] for name in inputs.sequences),
        "Normalisation": inputs.normalisation.describe(),
        "Axes": f"{shape.axes}, at 1 mm",
        "Windows": window + ", cropped to the head" * (shape.crop_margin is not None),
        "Tumour": f"{tumour} of {shape.network.out_channels} (from 0), by {shape.activation}",
        **{name.capitalize(): text for name, text in zip(shape.other_regions, others, strict=True)},
    }


def _check_enough(source: Path, given: Given) -> None:
    try:
        read_card(source)
    except PbnnError:
        pass
    else:
        raise PbnnError(f"{source} is a napari-pbnn model already. Use it with --model.")
    examples = {
        "network": f'"{_NETWORK_EXAMPLE}"',
        "sequences": "t1ce,t1,t2,flair",
        "normalisation": "nonzero-z-score",
    }
    if not given.network or _arguments(given.network).get("out_channels") != 1:
        examples |= {"activation": "sigmoid", "tumour": "1"}
    if lacking := [
        f"--{name} {value}" for name, value in examples.items() if not getattr(given, name)
    ]:
        raise PbnnError(
            f"A checkpoint does not say how its network is run. Pass your own values for "
            f"{' '.join(lacking)}, or give a bundle's folder."
        )


def _card(bundle: Bundle | None, given: Given) -> tuple[Card, list[str]]:
    """Without a bundle, `_check_enough` has seen to it that `given` has all that is needed."""
    network = _arguments(given.network or (bundle.network() if bundle else ""))
    dims, outputs = int(network.get("spatial_dims", 3)), int(network.get("out_channels", 2))
    scaling, notes = _scaling(given.normalisation) if given.normalisation else None, []
    loaded = 3 if bundle and dims == 2 and bundle.slices_volumes else dims
    pipeline = (
        bundle.pipeline(loaded, scaling)
        if bundle
        else Pipeline(STORED_AXES[:dims], scaling=scaling)
    )
    axes = pipeline.axes
    if bundle and loaded > dims and not given.axes:
        axes = axes.replace(axes[bundle.slice_axis()], "")
    if not (given.axes or pipeline.oriented):
        notes.append(
            f"Assumed that the network learnt from 1 mm files stored as BraTS's are "
            f"({STORED_AXES}). If they were stored or turned otherwise, pass --axes."
        )
    per_slice = given.per_slice or bool(bundle and loaded == 2)
    if per_slice and (dims == 3 or "crop_margin" in pipeline.frame):
        raise PbnnError("Only a 2-D network that crops nothing can be normalised slice by slice.")
    if dims == 2 and not (bundle or per_slice):
        notes.append(
            "Assumed that whole volumes were normalised. If slices were, pass --per-slice."
        )
    assert pipeline.scaling is not None

    if given.sequences and not sequences_named(given.sequences.split(",")):
        raise PbnnError(
            f"--sequences takes t1, t1ce, t2 and flair, none twice; not {given.sequences}."
        )
    if bundle and not given.sequences:
        sequences = bundle.sequences(pipeline.joined)
    else:
        sequences = sequences_named(str(given.sequences).split(",")) or ()
    activation, tumour = _outputs(bundle, given, outputs)
    if not (bundle or given.window) and dims == 3:
        notes.append("The network sees the whole image. If it learnt from patches, pass --window.")
    architecture = MonaiArchitecture(
        network=network,  # type: ignore[arg-type]
        axes=(given.axes or axes).upper(),
        activation=activation,  # type: ignore[arg-type]
        tumour=tumour,
        other_regions=_regions(bundle, given, outputs, activation),
        **_windows(bundle, given, dims),
        **pipeline.frame,
    )
    normalisation = pipeline.scaling.model_copy(update={"per_slice": per_slice})
    inputs = Preprocessing(sequences=sequences, normalisation=normalisation)
    return Card(architecture=architecture, preprocessing=inputs), notes


def _arguments(entry: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(entry, str):
        entry = parse_call(entry, "--network", _NETWORK_EXAMPLE)
    if (name := _ALIASES.get(class_of(entry), class_of(entry))) not in NETWORKS:
        raise PbnnError(
            f"The network is a {name or 'nameless one'}, but only MONAI's {', '.join(NETWORKS)} "
            "can be imported. For another, see napari_pbnn.bayes, and --predictions."
        )
    kept = {k: v for k, v in entry.items() if not k.startswith("_") and k not in _FOR_TRAINING}
    return {**kept, "name": name}


def _scaling(text: str) -> Scaling:
    if "(" not in text:
        if text.lower() not in NORMALISATIONS:
            raise PbnnError(
                f"--normalisation takes {', '.join(NORMALISATIONS)}, or a MONAI transform with its "
                f"arguments; not {text}."
            )
        return NORMALISATIONS[text.lower()]
    step = parse_call(text, "--normalisation", "NormalizeIntensity(nonzero=True)")
    return scaling_of(class_of(step).removesuffix("d"), step)


def _outputs(bundle: Bundle | None, given: Given, outputs: int) -> tuple[str, tuple[int, ...]]:
    try:
        theirs = bundle.activation() if bundle else None
    except PbnnError:
        theirs = None
    if not (activation := given.activation or theirs or ("sigmoid" if outputs == 1 else None)):
        raise PbnnError(
            "The bundle's postprocessing does not say what its outputs are. Pass --activation "
            "sigmoid for regions that may overlap, or softmax for classes."
        )
    activation = activation.lower()
    if given.tumour:
        return activation, _numbers(given.tumour, "--tumour", "1,2,3")
    return activation, bundle.tumour(outputs, activation) if bundle and outputs > 1 else (0,)


def _regions(
    bundle: Bundle | None, given: Given, outputs: int, activation: str
) -> dict[str, tuple[int, ...]]:
    """The regions besides the whole tumour, with those that nest first and from the outside in."""
    if not given.regions:
        return bundle.regions(outputs, activation) if bundle else {}
    text = given.regions.strip().lower()
    entries = [] if text == "none" else re.split(r"[,;\s]+(?=[a-z][^,=]*=)", text)
    pairs = [entry.partition("=") for entry in entries]
    regions = {name.strip(): own for name, _, own in pairs}
    if len(regions) < len(pairs) or WHOLE in regions or not all(regions.values()):
        raise PbnnError(
            f"--regions takes each name once with its outputs, such as {_REGIONS_EXAMPLE}; not "
            f"{given.regions}. The whole tumour is given by --tumour."
        )
    order = dict.fromkeys([*filter(regions.__contains__, REGIONS), *regions])
    return {name: _numbers(regions[name], "--regions", _REGIONS_EXAMPLE) for name in order}


def _windows(bundle: Bundle | None, given: Given, dims: int) -> dict[str, Any]:
    try:
        fields = bundle.windows() if bundle else {}
    except PbnnError:
        if not given.window:
            raise
        fields = {}
    if given.window:
        whole = given.window.lower() == "whole"
        fields["roi"] = None if whole else _numbers(given.window, "--window", "96,96,96")
    roi = fields.get("roi")
    sides = list(roi) if isinstance(roi, list | tuple) else [roi]
    # To MONAI, a side of 0 or less is the image's.
    sides = [side if side and int(side) > 0 else None for side in sides]
    fields["roi"] = sides * dims if len(sides) == 1 else sides
    typed = {"overlap": given.overlap, "blend": given.blend}
    return fields | {name: value for name, value in typed.items() if value is not None}


def _numbers(text: str, flag: str, example: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.strip("()[] ").replace("x", ",").split(",")))
    except ValueError:
        raise PbnnError(f"{flag} takes whole numbers, such as {example}; not {text}.") from None
