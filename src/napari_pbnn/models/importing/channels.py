"""What the names of a network's channels say that they are."""

from collections.abc import Sequence

from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.io.file_names import role_of, words_of

# The first that matches decides: "tumour core" is a part, and "no tumour" healthy.
_KINDS = {
    "healthy": "background bg healthy normal no cavity resection rc",
    "whole": "whole complete wt",
    "oedema": "edema oedema edematous oedematous ed snfh hyperintensity",
    "part": "core tc enhancing nonenhancing et necrotic necrosis ncr net netc",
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


def _kind(name: str) -> str | None:
    words = set(words_of(name))
    kind = next((kind for kind, known in _KINDS.items() if words & set(known.split())), None)
    return kind or ("whole" if words - {"brain"} and words <= _UNQUALIFIED else None)
