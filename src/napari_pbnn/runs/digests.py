"""Names made from content."""

import hashlib
import json
from pathlib import Path
from typing import Any

from napari_pbnn.errors import PbnnError


def json_digest(content: Any) -> str:
    """SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def file_digest(file: Path) -> str:
    """SHA-256 of a file's bytes."""
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise PbnnError(f"{file} cannot be read: {error.strerror}.") from error
