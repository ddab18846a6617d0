"""Refusing a file to write before time is spent on its content."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from napari_pbnn.atomic import check_writable, claim
from napari_pbnn.errors import PbnnError

CLAIMS = ExitStack()
"""What the running command has claimed. It is closed when the command ends."""


def check_file(file: Path, overwrite: bool, suffixes: Sequence[str] = ()) -> None:
    """Refuse a file that may not be written, and keep other runs from it until the command ends.

    Where `suffixes` are given, its name must end in one of them.
    """
    if file.is_dir():
        raise PbnnError(f"{file} is a folder. Give a file's name.")
    if suffixes and file.suffix.lower() not in suffixes:
        *others, last = suffixes
        ends = f"{', '.join(others)} or {last}" if others else last
        raise PbnnError(f"{file} cannot be written. Give a name that ends in {ends}.")
    check_writable(file)
    if os.environ.get("RANK", "0") == "0":  # The processes of torchrun are one run.
        CLAIMS.enter_context(claim(file))
    if file.exists() and not overwrite:
        raise PbnnError(f"{file} exists. Pass --overwrite to replace it, or choose another name.")
