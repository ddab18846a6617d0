"""The models inside the package."""

from pathlib import Path

from napari_pbnn.errors import PbnnError

_FOLDER = Path(__file__).parent / "weights"


def shipped_models() -> dict[str, Path]:
    """Each shipped model's file, by name."""
    return {file.stem: file for file in sorted(_FOLDER.glob("*.safetensors"))}


def find_model(model: str | Path) -> Path:
    """The file that a shipped model's name or a path stands for."""
    shipped = shipped_models()
    if str(model) in shipped:
        return shipped[str(model)]
    if (file := Path(model).expanduser()).is_file():
        return file
    raise PbnnError(
        f"There is no model file {model}, and no shipped model of that name "
        f"(there are: {', '.join(shipped)})."
    )
