"""How long work tells its caller where it stands."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")
Step = TypeVar("Step")
Told = TypeVar("Told")


@dataclass(frozen=True)
class Progress:
    """Where a stage of the work stands: `done` runs from 0 to 1."""

    stage: str
    done: float
    figures: dict[str, float] = field(default_factory=dict)


Report = Callable[[Progress], None]


def silent(*_: object) -> None:
    """Report nothing."""


def relay(
    steps: Generator[Step, None, T], tell: Callable[[Step], Told]
) -> Generator[Told, None, T]:
    """As `yield from`, with each step passed through `tell`."""
    while True:
        try:
            step = next(steps)
        except StopIteration as stop:
            return stop.value
        yield tell(step)


def part_of(
    steps: Generator[float, None, T], start: float, end: float
) -> Generator[float, None, T]:
    """Relay work whose progress is the stretch from `start` to `end` of a larger one's."""
    return relay(steps, lambda done: min(start + (end - start) * done, end))


def to_the_end(steps: Generator[object, None, T]) -> T:
    """Do all the work, and give what it returns."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value
