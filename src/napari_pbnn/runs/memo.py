"""Values that are slow to work out, kept until what they were made of changes."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from napari_pbnn.uncertainty.push_forward import PushForward

T = TypeVar("T")


class Memo(dict[Hashable, tuple[Any, Any]]):
    """Under each name, the latest value and its key, which is all that the value was made of."""

    def recall(self, name: Hashable, key: Any) -> Any:
        """The value that was made of `key`, or None."""
        entry = self.get(name)
        return entry[1] if entry is not None and entry[0] == key else None

    def remembered(self, name: Hashable, key: Any, make: Callable[[], T]) -> T:
        """The value that was made of `key`, which `make` gives if there is none."""
        if (value := self.recall(name, key)) is None:
            value = make()
            self[name] = key, value
        return value


_of_statistics: WeakKeyDictionary[PushForward, Memo] = WeakKeyDictionary()


def samples_key(stats: PushForward) -> tuple[PushForward, int]:
    """A key that changes with every further draw."""
    return stats, int(stats.drawn.sum())


def of_samples(stats: PushForward, name: str, make: Callable[[], T], key: Any = ()) -> T:
    """Remember what no threshold or correction changes, for every result with these samples."""
    memo = _of_statistics.setdefault(stats, Memo())
    return memo.remembered(name, (int(stats.drawn.sum()), key), make)
