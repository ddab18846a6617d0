"""Writing a report as HTML, PDF or text. A page holds its own pictures, and no script."""

import base64
import json
import re
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from napari_pbnn.atomic import atomic_file
from napari_pbnn.errors import PbnnError
from napari_pbnn.plotting.template import page_template
from napari_pbnn.review.report.blocks import Block, as_text
from napari_pbnn.runs.notices import INTENDED_USE

PAGES = (".html", ".htm", ".pdf")
TEXT = ".txt"

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_NO_FONT = (
    "Some letters have no font on this computer, and show as boxes in the PDF. Install a font for "
    "them, such as Noto, and write it again."
)


def report_text(blocks: Iterable[Block]) -> str:
    return f"{as_text(blocks)}\n{INTENDED_USE}"


def write_blocks(blocks: Iterable[Block], file: Path, title: str) -> list[str]:
    """Write the kind of file that the name asks for, whole or not at all, and give any warnings."""
    if (kind := file.suffix.lower()) not in (*PAGES, TEXT):
        raise PbnnError(f"{file} cannot be written. Give a name that ends in .pdf, .html or .txt.")
    made = f"napari-pbnn {version('napari-pbnn')}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    footer = f"{INTENDED_USE} {made}."
    with atomic_file(file) as partial:
        if kind == ".pdf":
            return _write_pdf(blocks, partial, title, footer)
        with partial.open("w", encoding="utf-8", errors="replace") as out:
            if kind == TEXT:
                out.write(report_text(blocks) + "\n")
            else:
                page = page_template(__package__)
                out.writelines(page.generate(blocks=blocks, title=title, footer=footer))
    return []


def _write_pdf(blocks: Iterable[Block], file: Path, title: str, footer: str) -> list[str]:
    """Typst is given the text as JSON, so it never reads any of it as markup."""
    import matplotlib
    import typst

    with tempfile.TemporaryDirectory() as name:
        folder, parts = Path(name), []
        for block in blocks:
            parts.append(part := asdict(block))
            if block.kind == "pictures":
                part["rows"] = []
                for url, caption in block.rows:
                    picture = folder / f"{len(parts)}-{len(part['rows'])}.jpg"
                    picture.write_bytes(base64.b64decode(url.partition(",")[2]))
                    part["rows"].append((picture.name, caption))
        content = _printable({"blocks": parts, "title": title, "footer": footer})
        (folder / "report.json").write_text(json.dumps(content), encoding="utf-8")
        # DejaVu Sans comes with matplotlib. Letters that it lacks are looked for in the system's.
        fonts = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
        for each in ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf"):
            shutil.copyfile(fonts / each, folder / each)
        source = shutil.copyfile(Path(__file__).with_name("page.typ"), folder / "page.typ")
        try:
            typst.compile(source, file, font_paths=[folder], format="pdf", pdf_standards="a-2u")
        except typst.TypstError:
            # The archival standard refuses a letter that has no font. Among matplotlib's is one of
            # last resort, which shows a box and keeps the letter as text.
            typst.compile(source, file, font_paths=[fonts], format="pdf")
            return [_NO_FONT]
    return []


def _printable(content: object) -> object:
    if isinstance(content, dict):
        return {name: _printable(each) for name, each in content.items()}
    if isinstance(content, list | tuple):
        return [_printable(each) for each in content]
    return _UNPRINTABLE.sub("\ufffd", str(content).replace("\r\n", "\n"))
