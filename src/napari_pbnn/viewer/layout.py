"""Which layers each pane of the canvas shows."""

from dataclasses import dataclass

from napari_pbnn.data.case import SEQUENCE_LABELS, Case


@dataclass(frozen=True)
class Pane:
    """A sequence, and the names of the overlays on it from the bottom up.

    In place of a sequence it may name a map that was added by `Controller.put_overlay`, which is
    then shown in grey.
    """

    sequence: str
    overlays: tuple[str, ...]
    caption: str = ""

    def title(self, case: Case) -> str:
        name = self.caption or SEQUENCE_LABELS.get(self.sequence, self.sequence)
        return name + " missing" * (self.sequence in case.missing)


@dataclass(frozen=True)
class Layout:
    """Panes in reading order, filling `rows` rows."""

    panes: tuple[Pane, ...]
    rows: int


# Doubt and error both lie along the tumour's edge, so each gets a pane to itself.
FOUR_PANES = Layout(
    (
        Pane("t1", ("probability", "prediction", "undecided")),
        Pane("t1ce", ("outer", "inner", "prediction")),
        Pane("t2", ("prediction", "discrepancy", "truth")),
        Pane("flair", ("not sampled", "prediction", "uncertainty")),
    ),
    rows=2,
)
