"""What a model's mask leaves out: fragments that are probably false, and regions it cannot tell.

The card of `default`, and of any model from `train --preset regions`, has `DEFAULT_RULE` as its
`mask_rule`. Without a rule, the mask is all that exceeds the threshold. A rule never changes the
probability or the uncertainty. Pieces are judged at a threshold of 0.5 once the run has finished,
so lowering the threshold never loses a lesion. In a brain under 800 mL, such as a slab, the volumes
shrink in proportion. A sequence that is blank, or a copy of another, counts as missing.

The numbers were chosen on the 32 cases of the first two folds. None of those has a second lesion
over 1 mL, so they cannot show that one would be kept. The rule is therefore the mildest that is
enough: beside a tumour, size alone decides.
"""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field
from scipy import ndimage

from napari_pbnn.data.grid import TOUCHING, nonzero_box
from napari_pbnn.data.regions import CORE, ENHANCING, WHOLE

Map = NDArray[np.float32]
Mask = NDArray[np.bool_]

JUDGED_AT = 0.5
"""The threshold at which pieces are judged, and for which a rule's numbers are chosen."""


class MaskRule(BaseModel):
    """The rule on a model's card. `benchmarks/mask_rule.py` chooses its numbers.

    Attributes
    ----------
    piece_ml, piece_probability
        A connected piece of the whole tumour is kept if it has this volume and mean probability.
    main_ml
        The largest piece is also kept if it has this volume, however faint it is. A limit on the
        probability alone would remove whole faint tumours.
    alone_probability, tumour_ml
        Where no piece has `main_ml`, there may be no tumour at all. A piece then needs this mean
        probability, and the pieces that are kept need this volume in all.
    enhancing_ml
        If there is less enhancing tumour than this in all, the tumour is taken not to enhance.
    needs
        By region, the sequence without which it cannot be outlined. The whole tumour is then given
        with a warning, and any other region is not given.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    piece_ml: float = Field(ge=0)
    piece_probability: float = Field(ge=0, le=1)
    main_ml: float = Field(ge=0)
    alone_probability: float = Field(default=0, ge=0, le=1)
    tumour_ml: float = Field(ge=0)
    enhancing_ml: float = Field(ge=0)
    needs: dict[str, str] = Field(default_factory=dict)

    def keeps(self, volumes_ml: NDArray[np.floating], means: NDArray[np.floating]) -> Mask:
        """Which pieces stay in the mask, given the volume and the mean probability of each."""
        kept = (volumes_ml >= self.piece_ml) & (means >= self.piece_probability)
        if volumes_ml.size and volumes_ml.max() >= self.main_ml:
            kept[volumes_ml.argmax()] = True
            return kept
        kept &= means >= self.alone_probability
        return kept & (volumes_ml[kept].sum() >= self.tumour_ml)

    def fragments(
        self, probability: Map, threshold: float, voxel_ml: float, seeds: Mask | None = None
    ) -> Mask:
        """The pieces over `threshold` that the rule does not keep and that hold none of `seeds`."""
        called, fragments = probability > threshold, np.zeros(probability.shape, bool)
        if not called.any():
            return fragments
        box = nonzero_box(called)
        inside = called[box]
        pieces = ndimage.label(inside, TOUCHING)[0][inside] - 1
        sizes = np.bincount(pieces)
        kept = self.keeps(sizes * voxel_ml, np.bincount(pieces, probability[box][inside]) / sizes)
        if seeds is not None:
            kept[pieces[seeds[box][inside]]] = True
        fragments[box][inside] = ~kept[pieces]
        return fragments


DEFAULT_RULE = MaskRule(
    piece_ml=0.5,
    piece_probability=0.5,
    main_ml=3.0,
    alone_probability=0.8,
    tumour_ml=1.0,
    enhancing_ml=0.25,
    needs={WHOLE: "flair", CORE: "t1ce", ENHANCING: "t1ce"},
)
"""The rule for the 3-D U-Net."""
