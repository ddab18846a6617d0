"""What a series' timing, contrast tags, description and place in the study suggest it is."""

from collections.abc import Sequence

from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.io.dicom.headers import Acquisition
from napari_pbnn.io.dicom.series import Series
from napari_pbnn.io.file_names import OTHER_SCANS, role_of, words_of
from napari_pbnn.io.sequence_words import contrast_in, with_minus_signs

OTHER = "other"
_OTHER_TYPES = {
    *("DIFFUSION", "ADC", "PERFUSION", "LOCALIZER", "PROJECTION", "P", "PHASE", "SUB"),
    *("SUBTRACTION", "IMAGINARY", "TOF", "STIR", "T2_STAR"),
}
_OTHER_WORDS = OTHER_SCANS | {"sub"}


def weighting(how: Acquisition) -> str | None:
    """By the physics: "t1", "t2", "flair" or `OTHER`; None if the header does not tell."""
    if (
        _OTHER_TYPES.intersection(how.image_type)
        or _OTHER_WORDS.intersection(words_of(how.description))
        or ("EP" in how.technique and "SE" not in how.technique)
    ):
        return OTHER
    if not (how.echo and how.repetition):
        return None
    if how.echo >= 60:
        # Only a long inversion time nulls fluid; a short one nulls fat (STIR).
        if how.inversion:
            return "flair" if how.inversion >= 1400 else OTHER
        if "FLUID_ATTENUATED" in how.image_type:
            return "flair"
        # Headers that omit the technique or the inversion time make a FLAIR look like a T2.
        unsaid = not how.technique and role_of(how.description) == "flair"
        if "IR" in how.technique or unsaid:
            return None
        return "t2" if how.repetition >= 1500 and "EP" not in how.technique else OTHER
    if how.echo > 35:
        return OTHER
    if 300 <= how.inversion < 1400:  # MPRAGE, and what makers call T1 FLAIR
        return "t1"
    if how.repetition <= 1000:
        return OTHER if "GR" in how.technique and how.echo > 12 else "t1"  # susceptibility
    if how.inversion:
        return OTHER
    # A proton density has this timing too, but neither an inversion nor so short an echo.
    prepared = "IR" in how.technique or how.echo < 6
    return "t1" if prepared or role_of(how.description) in ("t1", "t1ce") else OTHER


def possible_roles(how: Acquisition) -> set[str]:
    """The sequences that a series could be, if neither its name nor its physics tells."""
    return set() if weighting(how) or role_of(how.description) else set(SEQUENCES)


def worth_reading(descriptions: Sequence[str]) -> list[bool]:
    """Which of a study's MR series could be needed, by their descriptions alone.

    Series whose descriptions say nothing count only if the others leave a sequence unnamed.
    """
    roles = [role_of(each) for each in with_minus_signs(descriptions)]
    complete = set(roles) >= set(SEQUENCES)
    return [
        (role in SEQUENCES or not complete) and not _OTHER_WORDS.intersection(words_of(each))
        for role, each in zip(roles, descriptions, strict=True)
    ]


def propose(series: Sequence[Series]) -> tuple[dict[str, Series], set[str]]:
    """Propose roles for series in the order of acquisition.

    Returns
    -------
    The proposal, and the roles that are ambiguous. A role is settled if exactly one description
    names it, and nothing in the headers speaks against that.
    """
    texts = with_minus_signs([each.acquisition.description for each in series])
    described_as = dict(zip(series, texts, strict=True))
    named = {each: role_of(text) for each, text in described_as.items()}
    physics = {each: weighting(each.acquisition) for each in series}
    kinds = {each: physics[each] or (named[each] or OTHER).removesuffix("ce") for each in series}
    pools = {kind: [s for s in series if kinds[s] == kind] for kind in ("t1", "t2", "flair")}
    t1s = pools["t1"]
    after = [each for each in t1s if named[each] == "t1ce"]
    plain = [s for s in t1s if named[s] == "t1" and contrast_in(words_of(described_as[s])) is False]
    tagged = [each for each in t1s if each.acquisition.contrast]
    # Some scanners tag every series of a contrast study, and then the tags tell nothing.
    if len(tagged) < len(t1s) or len(t1s) == 1:
        after = [each for each in t1s if each in after or (each in tagged and each not in plain)]
    pools["t1ce"] = after or [each for each in t1s[1:][-1:] if each not in plain]
    pools["t1"] = [each for each in t1s if each not in after]
    if pools["t1ce"] and not after:
        del pools["t1"][1:]

    def is_original(each: Series) -> bool:
        return "DERIVED" not in each.acquisition.image_type

    def merit(each: Series) -> tuple[bool, bool, int]:
        return is_original(each), bool(named[each]), len(each.frames)

    proposal = {role: max(pools[role], key=merit) for role in SEQUENCES if pools[role]}
    settled = {
        role
        for role, each in proposal.items()
        # The scanner's reformats of a 3-D scan are no rivals to it.
        if [s for s in pools[role] if named[s] == role and is_original(s) >= is_original(each)]
        == [each]
    }
    # A description that names a role which the physics denies needs a person's look.
    described = {role for role in named.values() if role in SEQUENCES}
    return proposal, (described | proposal.keys()) - settled
