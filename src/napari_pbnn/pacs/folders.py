"""Where the windows keep what they fetch."""

from pathlib import Path

from napari_pbnn.pacs.studies import Query
from napari_pbnn.runs.cache import digest
from napari_pbnn.user_folders import cache_folder, data_folder


def studies_folder() -> Path:
    """Where the window puts single studies. They can be fetched again, so it is in the cache."""
    return cache_folder() / "pacs"


def worklist_folder(url: str, query: Query) -> Path:
    """The same search resumes the same review, whose verdicts must not lie in a cache."""
    name = digest(url.strip().rstrip("/"), list(query.filters()), query.patient)[:10]
    return data_folder() / "worklists" / f"worklist-{name}"
