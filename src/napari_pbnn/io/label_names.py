"""What the name of a label, a segment or a mask's file says that it shows."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.regions import CORE, ENHANCING, REGIONS, WHOLE, LabelScheme
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import words_of

LabelNames = Mapping[str, Collection[int]]
"""The labels that each name stands for. A region's name stands for several."""

OEDEMA, NECROTIC, TUMOUR, OTHER = "oedema", "necrotic", "tumour", "other"

# The first match wins, so "non-enhancing tumour" is necrotic and "tumour cavity" is no tumour.
# Names are compared in lower case and without accents.
_KINDS = (
    (
        OTHER,
        r"\b(non|not|no|kein\w*|nicht|pas de) ?(tumo|lesion|neoplas)|backgr|\bbg\b|hintergrund"
        r"|\b(s?fondo?|fundo|фон)\b|arriere|achtergrond|背景|ignor|unlabel|vessel|wholebrain"
        r"|healthy|gesund|\bnormal|\bsain|\bsano|(tumou?r|lesion) ?fre[ei]|\b(outside|ausserhalb)"
        r"|(whole|entire|complete) (head|brain(?! tum|.*lesion)|(resection )?cavity)",
    ),
    (WHOLE, r"whole|\bwt\b|complete|entire|gesamt"),
    (
        OEDEMA,
        r"[eœ]dee?m|odem|snfh|flair|\bed\b|peri ?tum|infiltr|invaded|swelling|hyperint"
        r"|水肿|浮腫|отек",
    ),
    (
        NECROTIC,
        r"ne[ck]ro|\b(non|nicht|not?|un) ?(contrast |gd )?(enh|anreich|kontrast|rehauss|real[cz])"
        r"|\b(ncr|netc?|nec?|nce|dead)\b|[cz]yst|坏死|壊死|非增强|非强化|некро",
    ),
    (
        ENHANCING,
        r"enhanc|anreich|[ck]ontrast|rehauss|real[cz]|\b(enh|ce)\b|\bet( mask)?$|增强|强化",
    ),
    (CORE, r"core\b|kern|noyau|nucleo|\btc\b"),
    (OTHER, r"cavi[td]|hohle|holte|rese[ck][tc]ion$|\b(rc|bed)\b|腔|полост"),
    (None, r"surround|\b(a?round|near|adjacent|margins?)\b|umgeb|autour|alrededor"),
    (
        TUMOUR,
        r"tumo|les[ia]o|lasion|glio|gbm|neoplas|metast|gtv|cancer|residu|abnormal|\bmass\b"
        r"|meningiom|lymphom|blastom|cytom|肿瘤|腫瘍|опухол",
    ),
    (
        OTHER,
        r"brain|hirn|cerveau|cereb|matter|substan|liquor|ventri[ck]|cort[ei]|skull|schadel|bone"
        r"|scalp|^(soft )?tissues?$|parenchym|rese[ck]|\b(wm|gm|csf|bet|head|air|other|rest)\b",
    ),
)
_QUALIFIER = re.compile(r" (with|without|excl\w*|except|minus|incl\w*|after|ohne|sans|sin) .*")


def kind_of(name: str) -> str | None:
    """A region, `OEDEMA`, `NECROTIC`, `TUMOUR` of no given kind, or `OTHER`; None if unknown."""
    text = _QUALIFIER.sub("", " ".join(words_of(name)))
    return next((kind for kind, pattern in _KINDS if re.search(pattern, text)), None)


def name_or_type(name: str, coded_type: str) -> str:
    """A segment's own name, or its coded type where only that is understood."""
    return coded_type if kind_of(name) is None and kind_of(coded_type) else name


def scheme_by_names(names: LabelNames) -> tuple[LabelScheme, set[int]]:
    """The scheme of the labels whose names are understood, and the labels whose names are not."""
    kinds = [(kind_of(name), set(labels) - {0}) for name, labels in names.items()]
    tumour = set().union(*(labels for kind, labels in kinds if kind not in (OTHER, None)))
    # Where names overlap the narrower wins: a tumour within "brain", a cavity within "lesion".
    within = set().union(*(labels for kind, labels in kinds if kind == OTHER and labels < tumour))
    by_kind: dict[str | None, set[int]] = defaultdict(set)
    for kind, labels in kinds:
        by_kind[kind] |= labels if kind == OTHER else labels - within
    named = set(by_kind)
    other, unknown = by_kind.pop(OTHER, set()), by_kind.pop(None, set())
    regions = {WHOLE: set().union(*by_kind.values())}
    core = by_kind[CORE] | by_kind[NECROTIC] | by_kind[ENHANCING]
    outer, oedema = by_kind[WHOLE] | by_kind[TUMOUR], by_kind[OEDEMA]
    if oedema:
        # "Tumour" may hold the oedema or lie within it. Either way the rest of it is the core.
        if core := core | (outer - oedema if oedema <= outer else by_kind[TUMOUR]):
            regions[CORE] = core
    elif outer and CORE in named:
        regions[CORE] = core
    if ENHANCING in named:
        regions[ENHANCING] = by_kind[ENHANCING]
    other -= regions[WHOLE]
    return LabelScheme(regions, other), unknown - regions[WHOLE] - other


def join_masks(
    masks: Collection[tuple[str, NDArray[np.bool_]]],
) -> tuple[NDArray[np.float32], LabelNames]:
    """Make one label map of named masks, with a label for each way in which they overlap."""
    marked = np.logical_or.reduce([mask for _, mask in masks])
    codes = sum(mask[marked].astype(np.uint64) << bit for bit, (_, mask) in enumerate(masks))
    labels = np.zeros(marked.shape, np.float32)
    labels[marked] = np.unique(codes, return_inverse=True)[1] + 1
    names: dict[str, set[int]] = defaultdict(set)
    for name, mask in masks:
        names[name].update(np.unique(labels[mask]).astype(int).tolist())
    return labels, dict(names)


def join_channels(
    channels: Sequence[NDArray[np.float32]], file_name: str
) -> tuple[NDArray[np.float32], LabelNames]:
    """Make one label map of a file's masks: nested regions, or a channel for each label.

    Programs order the three regions differently, but their sizes tell them.
    """
    masks = [each > 0.5 for each in channels]
    if has_background := masks[0].mean() > 0.5:
        del masks[0]
    count = np.asarray(np.sum(masks, axis=0, dtype=np.uint8))
    if count.max() <= 1:
        if sum(mask.any() for mask in masks) <= 1 and not has_background:
            return count.astype(np.float32), {}  # It may be any of the regions.
        return (count * (np.argmax(masks, axis=0) + 1)).astype(np.float32), {}
    by_size = sorted(masks, key=np.count_nonzero, reverse=True)
    if len(masks) > len(REGIONS) or any(
        outer[inner].sum() < 0.98 * inner.sum() for outer, inner in pairwise(by_size)
    ):
        raise PbnnError(
            f"The {len(masks)} masks in {file_name} overlap, but not as the tumour's regions do. "
            "Save the one that is the truth alone, or give --truth none."
        )
    if len(masks) < len(REGIONS):  # Nothing says which the smaller region is.
        return (count > 0).astype(np.float32), {}
    return join_masks(list(zip(REGIONS, by_size, strict=True)))
