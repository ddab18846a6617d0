"""The words by which vendors and radiologists name a sequence, and say whether contrast was given.

All words are in lower case and without accents, as `file_names.words_of` gives them.
"""

import re
from collections.abc import Sequence
from functools import lru_cache


def word_set(words: str) -> frozenset[str]:
    """The words of a text."""
    return frozenset(words.split())


_AGENTS = word_set(
    "c ce cm cte cont contr contrast contraste contrasto kontrast km mdc pdc civ gd gad gado "
    "gadolinium gadolinio gadolin gadovist gadavist gadobutrol dotarem clariscan prohance "
    "multihance magnevist omniscan inj injection injecte enh enhanced ку 增强 造影"
)
_DECLINED_AGENT = re.compile(r"[ck]ontras[tcz]\w*|контраст\w*|σκιαγραφ\w*|varjoain\w*|gadoter\w*")
# Before the sequence's name, these are more often a patient's initials.
_SHORT_AGENTS = word_set("c cm cont")
_AFTER = word_set("post pos")
_WITH = word_set("with mit avec con com met med after apres nach dopo")
_BEFORE = word_set("pre wo without ohne sans senza zonder utan uten uden bez без")
_NOT = _BEFORE | word_set(
    "no non not un n o s out before vor avant sin antes prima sem voor fore przed pred fara ilman "
    "kein geen до χωρισ"
)
_PLAIN = word_set(
    "n nc nat nativ native natif natief nativo natywny natywne plain simple basale blanco 平扫"
)
_NOT_AFTERWARDS = word_set("free frei los less none neg minus off nelkul elott siz oncesi")
_BETWEEN = word_set(
    "iv ev de del di da du do of mezzo medio meio produit podaniem podania srodka mittel"
)

ACQUISITION = word_set(
    "w wi weighted 2d 3d ax axi axial tra trans transversal sag sagittal cor coronal obl se tse "
    "fse ir tir tirm fs fatsat spir spair prop propeller blade mv cube space spc vista view iso mm"
)
"""Words that say how a scan was made, and neither what it is nor whose."""
_PREFIXES = word_set("2d 3d ax sag cor tra c ce gd s pre post")
_NAMES = {"t1": "t1", "t2": "t2", "flair": "flair", "darkfluid": "flair"}
_T1_TECHNIQUES = word_set("mprage mp2rage spgr fspgr irspgr irfspgr bravo tfe tfl vibe thrive lava")
_OF_CONTRAST = _AGENTS | _AFTER | _WITH | _NOT | _PLAIN
_PIECE = re.compile(
    "|".join(sorted({*_OF_CONTRAST, *ACQUISITION, *_NAMES, *_T1_TECHNIQUES}, key=lambda w: -len(w)))
)

_AGENT = r"(?:c|k|ce|cm|gd|gad|gado|gadolinium|km|mdc|iv|[ck]ontrast[eo]?)(?![^\W_])"
_PLUS = re.compile(rf"\+[\s_]*{_AGENT}|(?<![^\W_]){_AGENT}\+|(?:(?<=t1)|(?<=t1w))[\s_(]*\+(?!\w)")
# A hyphen between two words only separates them: "t1-gd" has contrast, and "t1 -gd" has none.
_MINUS = re.compile(rf"(?<![^\s_(\[])-{_AGENT}|(?<![^\W_]){_AGENT}-(?![^\W_])|\(-\)")
_HYPHEN = re.compile(rf"-[\s_]*(?={_AGENT})")


def spell_out(text: str) -> str:
    """Turn the signs of a lower-case name into words, and join names that are written apart."""
    text = re.sub("[\u2010-\u2015\u2212]", "-", text).replace("\u0131", "i")
    text = re.sub("[\u0442\u03c4](?=[12])", "t", text)  # The Cyrillic and the Greek T.
    text = _MINUS.sub(" noncontrast ", _PLUS.sub(" contrast ", text))
    text = re.sub(r"dark[\W_]fluid|(?<![a-z])da-fl(?![a-z])", "darkfluid", text)
    text = re.sub(r"mp(2?)[\W_]rage", r"mp\1rage", text)
    text = re.sub(r"(?<![^\W_])w[\W_]o(?![^\W_])", "wo", text)
    text = re.sub(r"(?<![^\W_])c[\W_](?=spine)", "c", text)
    return re.sub(r"(post|pre)[\W_](?=op|treat|surg|proc|rt)", r"\1", text)


def with_minus_signs(names: Sequence[str]) -> list[str]:
    """The names of one study. Beside a "+C", the hyphen of "T1-C" is a minus."""
    if not any(_PLUS.search(name.lower()) for name in names):
        return list(names)
    return [_HYPHEN.sub(" -", low) if _HYPHEN.search(low := n.lower()) else n for n in names]


@lru_cache(maxsize=2**12)
def pieces_of(word: str) -> tuple[str, ...]:
    """Split a word such as "t1postgd" or "ohnekm". Any other word is its own only piece."""
    pieces = tuple(_PIECE.findall(word))
    if "".join(pieces) == word:
        named = [at for at, piece in enumerate(pieces) if piece in {*_NAMES, *_T1_TECHNIQUES}]
        if named and _PREFIXES.issuperset(pieces[: named[0]]):
            return pieces
        # Many ordinary words are made of the shortest pieces, such as "once".
        telling = len(pieces[0]) > 1 and not (_AGENTS - {"c", "ce"}).isdisjoint(pieces)
        if telling and _OF_CONTRAST.issuperset(pieces):
            return pieces
    return (word,)


@lru_cache(maxsize=2**12)
def sequence_of(word: str) -> str | None:
    """The sequence that one word names outright."""
    if word in ("t2f", "fla"):
        return "flair"
    pieces = pieces_of(re.sub(r"^[ev](?=t[12]w)", "", word))  # Philips marks derived series so.
    named = [_NAMES[piece] for piece in pieces if piece in _NAMES]
    if "t1" in named:
        return "t1ce" if contrast_in(pieces) else "t1"
    return "flair" if "flair" in named else next(iter(named), None)


def is_t1_technique(word: str) -> bool:
    """Whether a word names a technique that is T1-weighted unless the name says otherwise."""
    return not _T1_TECHNIQUES.isdisjoint(pieces_of(word))


def is_technical(word: str) -> bool:
    """Whether a word speaks only of contrast or of the acquisition."""
    known = all(piece in _OF_CONTRAST or piece in ACQUISITION for piece in pieces_of(word))
    return known or bool(_DECLINED_AGENT.fullmatch(word) or re.fullmatch(r"\d+mm", word))


def contrast_in(words: Sequence[str], *, leading: bool = False) -> bool | None:
    """Whether words say that contrast was given; None if they say nothing of it.

    A negation holds only for the agent that follows it, so "T1 C no FS" has contrast. `leading`
    words come before the sequence's name.
    """
    given, negated, last = None, False, ""
    for piece in (piece for word in words for piece in pieces_of(word)):
        if piece in _AGENTS or _DECLINED_AGENT.fullmatch(piece):
            if negated or not (leading and piece in _SHORT_AGENTS):
                given = not (negated or piece.endswith(tuple(_NOT_AFTERWARDS)))
        elif piece in _NOT_AFTERWARDS and (last in _AGENTS or _DECLINED_AGENT.fullmatch(last)):
            given = False
        elif piece in _AFTER and not (leading and piece == "pos"):
            given, negated = True, False
        elif piece not in _BETWEEN:
            negated = piece in _NOT
            # In "T1 Gd native" the word names a space, and in "T1 Gd ohne FS" it denies the next.
            if piece == "pre" or (given is None and piece in _BEFORE | _PLAIN):
                given = False
        last = piece
    return given
