"""State that tells its watchers of changes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False)
class Watched:
    """Base of a dataclass whose fields are changed through `update`."""

    _watchers: list[tuple[frozenset[str], Callable[[], object]]] = field(
        default_factory=list, kw_only=True
    )

    def watch(self, callback: Callable[[], object], *names: str) -> None:
        """Call `callback` now, and once after each update that changes any of `names`."""
        if unknown := set(names) - vars(self).keys():
            raise AttributeError(f"{type(self).__name__} has no {unknown}")
        self._watchers.append((frozenset(names), callback))
        callback()

    def unwatch(self, callback: Callable[[], object]) -> None:
        self._watchers[:] = [watcher for watcher in self._watchers if watcher[1] != callback]

    def update(self, **values: Any) -> None:
        changed = {name for name, value in values.items() if getattr(self, name) != value}
        vars(self).update(values)
        for names, callback in tuple(self._watchers):
            if names & changed:
                callback()

    def forget_watchers(self) -> None:
        self._watchers.clear()
