"""What is kept from a reader until their verdict is in."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Blinding:
    """True means hidden.

    Attributes
    ----------
    truth
        The true segmentation, and every figure that is measured against it.
    uncertainty
        The model's doubt and all that derives from it: findings, the interval, the expected Dice,
        the flag for review, and the order of the worklist.
    """

    truth: bool = False
    uncertainty: bool = False

    def __bool__(self) -> bool:
        return self.truth or self.uncertainty

    def __or__(self, other: "Blinding") -> "Blinding":
        return Blinding(self.truth or other.truth, self.uncertainty or other.uncertainty)

    def __and__(self, other: "Blinding") -> "Blinding":
        return Blinding(self.truth and other.truth, self.uncertainty and other.uncertainty)

    def describe(self) -> str:
        """What is hidden, such as "truth and uncertainty"; empty for nothing."""
        return " and ".join(name for name in ("truth", "uncertainty") if getattr(self, name))


NOTHING_HIDDEN = Blinding()
