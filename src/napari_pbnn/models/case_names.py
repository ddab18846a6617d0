"""How a card knows its cases. A name may be a patient's, so a model's file holds only hashes."""

from collections.abc import Iterable, Iterator, Set
from typing import Annotated

from pydantic import PlainSerializer

from napari_pbnn.uncertainty.calibration import case_key

_HASHED = "sha256:"  # No folder's name has a colon.


def hashed(name: str) -> str:
    """What a file holds for a case's name. A hash stays as it is."""
    return name if name.startswith(_HASHED) else _HASHED + case_key(name)


StoredNames = Annotated[
    tuple[str, ...], PlainSerializer(lambda names: [*map(hashed, names)], when_used="json")
]
"""A card's field of case names, which are hashed as it is saved."""


class CaseNames(Set[str]):
    """A set of cases, each given by its name or its hash, in which either is found."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._by_hash = {hashed(name): name for name in names}

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and hashed(name) in self._by_hash

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_hash.values())

    def __len__(self) -> int:
        return len(self._by_hash)
