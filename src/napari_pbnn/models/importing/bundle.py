"""What a MONAI bundle's folder says of its network. No torch is needed."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from napari_pbnn.errors import PbnnError
from napari_pbnn.models.imported import Scaling
from napari_pbnn.models.importing.channels import regions_named, sequences_named, tumour_named
from napari_pbnn.models.importing.configs import SUFFIXES, Config, class_of, needed, read_data
from napari_pbnn.models.importing.transforms import BY_FLAGS, Pipeline, steps_of

_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".safetensors", ".ts")
_WINDOWED = ("SlidingWindowInferer", "SlidingWindowInfererAdapt", "SliceInferer")
_CHANGES_THE_MASK = re.compile(r"KeepLargest|RemoveSmall|FillHoles|Ensemble|Smooth|Filter|\.")


def is_bundle(folder: Path) -> bool:
    return _config_of(folder) is not None


def _config_of(folder: Path) -> Path | None:
    files = (folder / "configs" / f"inference{suffix}" for suffix in SUFFIXES)
    return next((file for file in files if file.is_file()), None)


class Bundle:
    """Each part is read when it is asked for, so that a flag can stand in for one that is unclear.

    Attributes
    ----------
    notes
        What the bundle does and the imported model will not.
    """

    def __init__(self, source: Path) -> None:
        """`source` is the bundle's folder, or one config in its `configs`."""
        source = source.resolve()
        if (file := _config_of(source) if source.is_dir() else source) is None:
            raise PbnnError(
                f"{source} is no MONAI bundle: it has no configs/inference.json or .yaml. Give the "
                "bundle's folder, another config of it, or a checkpoint."
            )
        self.root = file.parent.parent if file.parent.name == "configs" else file.parent
        self.notes: list[str] = []
        self._config = Config(file, self.root)

    def _part(self, name: str, *ids: str) -> Any:
        """What the evaluator is given, or else what has the usual name."""
        found = self._config.first(*(lead + each for lead in ("", "validate#") for each in ids))
        if found is None:
            raise PbnnError(f"{self._config.file} has no {name}. Add it, or {BY_FLAGS}.")
        return found

    def network(self) -> dict[str, Any]:
        entry = self._part("network_def", "evaluator#network", "network", "network_def")
        return needed(entry, "the network", "pass --network")

    def weights(self) -> Path:
        """The file that the config loads, by its name; else model.pt; else the only one."""
        folder = self.root / "models"
        files = {f.name: f for f in sorted(folder.glob("*")) if f.suffix.lower() in _CHECKPOINTS}
        loaders = self._config.first("evaluator#val_handlers", "handlers")
        loaders = [
            *(loaders if isinstance(loaders, list) else []),
            self._config.first("checkpointloader"),
        ]
        paths = [str(e.get("load_path")) for e in loaders if class_of(e) == "CheckpointLoader"]
        named = re.findall(r"[\w.=-]+\.(?:pth?|ckpt)\b", " ".join(paths))
        for name in (*(named[:1] or ["model.pt"]), *(files if len(files) == 1 else ())):
            if name in files:
                return files[name]
        there = ", ".join(files) or "no weights"
        raise PbnnError(
            f"{folder} holds {there}, but not {(*named, 'model.pt')[0]}. Download the bundle's "
            "weights, or name their file with --weights."
        )

    @cached_property
    def _inferer(self) -> Any:
        return self._part("inferer", "evaluator#inferer", "inferer")

    @property
    def slices_volumes(self) -> bool:
        """Whether a 2-D network is run on the slices of a 3-D image."""
        return class_of(self._inferer) == "SliceInferer"

    def slice_axis(self) -> int:
        return needed(self._inferer.get("spatial_dim", 0), "the slices' axis", "pass --axes")

    def windows(self) -> dict[str, Any]:
        """As fields of `MonaiArchitecture`, but that `roi` may be one number."""
        entry, way_out = self._inferer, "pass --window"
        if (name := class_of(entry)) == "SimpleInferer":
            return {"roi": None}
        if name not in _WINDOWED:
            raise PbnnError(f"The bundle's inferer is {name}, which is not understood: {way_out}.")
        if entry.get("padding_mode", "constant") != "constant" or entry.get("cval"):
            raise PbnnError(
                f"The bundle pads windows with other values than 0. To use 0, {way_out}."
            )
        fields = {
            "roi_size": "roi",
            "overlap": "overlap",
            "mode": "blend",
            "sigma_scale": "sigma_scale",
        }
        return {
            ours: needed(entry[theirs], f"the inferer's {theirs}", way_out)
            for theirs, ours in fields.items()
            if theirs in entry
        }

    def pipeline(self, dims: int, scaling: Scaling | None) -> Pipeline:
        ids = ("evaluator#val_data_loader#dataset#transform", "preprocessing", "dataset#transform")
        pipeline = Pipeline.read(self._part("preprocessing", *ids), dims, scaling)
        self.notes += [f"The bundle's {name} is not applied." for name in pipeline.skipped]
        return pipeline

    def activation(self) -> str | None:
        """Also notes what else the postprocessing would do to the mask."""
        found = None
        for name, step in steps_of(
            self._config.first("evaluator#postprocessing", "postprocessing") or []
        ):
            if name == "Activations":
                found = found or next(
                    (a for a in ("sigmoid", "softmax") if _lead(step.get(a)) is True), None
                )
            elif name == "AsDiscrete":
                # With a list of keys, each option is a list too, of which the first is taken.
                argmax, threshold = (_lead(step.get(each)) for each in ("argmax", "threshold"))
                found = found or ("softmax" if argmax is True else None)
                if found and isinstance(threshold, float) and threshold != 0.5:
                    self.notes.append(f"The bundle's threshold is {threshold:g}: pass --threshold.")
            elif _CHANGES_THE_MASK.search(name):
                self.notes.append(
                    f"The bundle's {class_of(step)} is not applied to the prediction."
                )
        return found

    @cached_property
    def _metadata(self) -> dict[str, Any]:
        file = self.root / "configs" / "metadata.json"
        return read_data(file) if file.is_file() else {}

    def _channels(self, side: str, usual: str) -> list[str]:
        """The names of the inputs' or outputs' channels, if they are numbered from 0 up."""
        try:
            tensors = self._metadata["network_data_format"][side]
            names = tensors[usual if usual in tensors else next(iter(tensors))]["channel_def"]
            names = dict(enumerate(names)) if isinstance(names, list) else names
            by_number = {int(number): str(name) for number, name in names.items()}
            return [by_number[number] for number in range(len(by_number))]
        except (AttributeError, LookupError, StopIteration, TypeError, ValueError):
            return []

    def sequences(self, joined: list[str]) -> tuple[str, ...]:
        """By the metadata, or by the keys that the preprocessing joins."""
        names = self._channels("inputs", "image")
        found = {order for each in (names, joined) if (order := sequences_named(each))}
        if len(found) != 1:
            says = " and ".join(", ".join(each) for each in (names, joined) if each) or "nothing"
            raise PbnnError(
                f"The order of the network's inputs is not clear: the bundle says {says}. Pass it, "
                "as in --sequences t1ce,t1,t2,flair."
            )
        return found.pop()

    def tumour(self, outputs: int, activation: str) -> tuple[int, ...]:
        names = self._channels("outputs", "pred")
        if len(names) != outputs or (found := tumour_named(names, activation)) is None:
            raise PbnnError(
                f"It is not clear which of the {outputs} outputs make up the whole tumour with its "
                f"oedema: the bundle says {', '.join(names) or 'nothing'}. Pass their numbers, "
                "from 0, as in --tumour 1,2,3."
            )
        return found

    def regions(self, outputs: int, activation: str) -> dict[str, tuple[int, ...]]:
        """The outputs of each region within the whole tumour that the metadata names."""
        names = self._channels("outputs", "pred")
        return regions_named(names, activation) if len(names) == outputs else {}

    def terms(self) -> str:
        parts = (self._metadata.get(name) for name in ("copyright", "intended_use"))
        return " ".join(
            f"{part.strip().rstrip('.')}." for part in parts if part and isinstance(part, str)
        )


def _lead(option: Any) -> Any:
    return option[0] if isinstance(option, list) and option else option
