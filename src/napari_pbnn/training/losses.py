"""The losses of step 1: cross-entropy plus a soft Dice loss."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

Loss = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, dict[str, float]]]
"""From logits, truth and the voxels that count, the loss and the figures to report."""

# In voxels. The head sees only a sample of each case's cells, and so far less tumour.
_CUBE_SMOOTHING, _HEAD_SMOOTHING = 200, 10


def slice_loss(dice_weight: float, entropy_weight: float) -> Loss:
    """The loss of a 2-D network, for which every pixel counts."""
    from monai.losses import DiceCELoss  # MONAI takes seconds to load.

    # Without `batch`, crops that hold no tumour would dominate the Dice term.
    criterion = DiceCELoss(
        sigmoid=True,
        batch=True,
        lambda_dice=dice_weight,
        lambda_ce=entropy_weight,
        smooth_nr=1,
        smooth_dr=1,
    )
    return lambda logits, truth, _: (criterion(logits, truth), {})


def region_loss(logits: Tensor, truth: Tensor, counted: Tensor) -> tuple[Tensor, dict[str, float]]:
    """Over cubes (example, region, ...), with one Dice for each region of the whole batch."""
    axes = (0, *range(2, logits.ndim))
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, counted, reduction="sum")
    found = logits.sigmoid() * counted
    both, sizes = (found * truth).sum(axes), found.sum(axes) + (truth * counted).sum(axes)
    dice = _soft_dice(both, sizes, _CUBE_SMOOTHING)
    return 2 * entropy / counted.sum().clamp(min=1) + 1 - dice, {"dice": dice.item()}


def head_loss(logits: Tensor, truth: Tensor, counted: Tensor) -> Tensor:
    """Over voxels (case, voxel, region), with one Dice for each region of each case.

    With the cross-entropy alone, the head shrinks the small and faint tumours that the U-Net found.
    """
    found, truth = logits.sigmoid() * counted, truth * counted
    dice = _soft_dice((found * truth).sum(1), (found + truth).sum(1), _HEAD_SMOOTHING)
    return functional.binary_cross_entropy_with_logits(logits, truth, counted) + 1 - dice


def _soft_dice(both: Tensor, sizes: Tensor, smoothing: float) -> Tensor:
    """The mean Dice, from the overlaps and from the summed sizes of prediction and truth."""
    return ((2 * both + smoothing) / (sizes + smoothing)).mean()
