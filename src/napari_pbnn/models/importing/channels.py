"""What the names of a network's channels say that they are."""

from collections.abc import Sequence

from napari_pbnn.data.regions import CORE, ENHANCING
from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.io.file_names import role_of, words_of

# The first that matches decides: "tumour core" is a part, and "no tumour" healthy.
_KINDS = {
    "healthy": "background bg healthy normal no cavity resection rc",
    "whole": "whole complete wt",
    "oedema": "edema oedema edematous oedematous ed snfh hyperintensity",
    "not enhancing": "nonenhancing unenhancing necrotic necrosis ncr net netc",
    "enhancing": "enhancing et",
    "core": "core tc",
}
_UNQUALIFIED = {"tumor", "tumour", "glioma", "lesion", "foreground", "brain"}


def sequences_named(names: Sequence[str]) -> tuple[str, ...] | None:
    """Such as "T1c" or "t2w"; None unless each is a different one of the four."""
    roles = tuple(str(role_of(name.strip())) for name in names)
    return roles if roles and len(set(roles) & set(SEQUENCES)) == len(roles) else None


def tumour_named(names: Sequence[str], activation: str) -> tuple[int, ...] | None:
    """The outputs that make up the whole tumour with its oedema; None if the names do not tell."""
    kinds = [_kind(name) for name in names]
    if activation == "sigmoid" and kinds.count("whole") == 1:
        return (kinds.index("whole"),)
    if None in kinds or not {"whole", "oedema"} & set(kinds):
        return None
    return tuple(index for index, kind in enumerate(kinds) if kind != "healthy")


def regions_named(names: Sequence[str], activation: str) -> dict[str, tuple[int, ...]]:
    """The outputs that make up the core and the enhancing tumour, as far as the names tell."""
    kinds = [_kind(name) for name in names]
    core, enhancing, rest = (
        tuple(index for index, each in enumerate(kinds) if each == kind)
        for kind in ("core", "enhancing", "not enhancing")
    )
    if activation == "softmax" and (None in kinds or "whole" in kinds):
        return {}  # A class that is only "tumour" may hold some of either region.
    if activation == "softmax" or not core:
        # These outputs are tissues, and enhancing tumour is only one of those in the core.
        core = tuple(sorted(core + enhancing + rest)) if core or (enhancing and rest) else ()
    return {name: own for name, own in ((CORE, core), (ENHANCING, enhancing)) if own}


def _kind(name: str) -> str | None:
    words = set(words_of(name))
    if "enhancing" in words and "non" in words:
        words = words - {"enhancing", "non"} | {"nonenhancing"}
    kind = next((kind for kind, known in _KINDS.items() if words & set(known.split())), None)
    return kind or ("whole" if words - {"brain"} and words <= _UNQUALIFIED else None)
