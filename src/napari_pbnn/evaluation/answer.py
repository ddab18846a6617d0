"""The five lines with which a report opens: what an evaluation found, in sentences."""

from collections.abc import Callable, Iterable, Sequence

from napari_pbnn.data.regions import region_title
from napari_pbnn.evaluation.catalogue import named
from napari_pbnn.evaluation.report.tables import Summary, cell, leading, letter, worst_first
from napari_pbnn.metrics.bootstrap import LEAST_TO_TELL

POOR_DICE = 0.7
_KEPT = 0.98


def answer(summary: Summary) -> dict[str, str]:
    """A few sentences under each of five headings, with a line for each `leading` entry."""
    models = leading(summary)

    def each(say: Callable[[Summary], str]) -> str:
        said = {name: say(model) for name, model in models.items()}
        if len(summary["models"]) == 1:
            return said[letter(0)]
        alike = {text: [name for name in said if said[name] == text] for text in said.values()}
        return "\n".join(f"{_and(names)}: {text}" for text, names in alike.items())

    second = {"Spread": each(_spread)} if len(models) == 1 else {"Difference": _paired(summary)}
    return {
        "Overlap": each(_overlap),
        **second,
        "Errors": each(_errors),
        "Uncertainty": each(lambda model: _uncertainty(model, summary["retained"])),
        "Trust": each(_trust),
    }


def _and(parts: Iterable[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def _count(number: float, noun: str) -> str:
    return f"{number:.0f} {noun}{'s' * (round(number) != 1)}"


def _estimate(estimate: Summary, form: str) -> str:
    ends = "" if estimate["low"] is None else " ({low:{0}} to {high:{0}})".format(form, **estimate)
    return f"{estimate['value']:{form}}{ends}"


def _of_regions(metrics: Summary, regions: Sequence[str], form: str) -> list[str]:
    return [
        f"{_estimate(dice, form)} for the {region_title(region).lower()}"
        for region in regions
        if (dice := metrics[named("dice", region)])["value"] is not None
    ]


def _total(model: Summary, name: str) -> float:
    return sum(case[name] or 0 for case in model["per_case"].values())


def _overlap(model: Summary) -> str:
    metrics, said = model["metrics"], []
    if parts := _of_regions(metrics, model["regions"], ".2f"):
        said.append(f"Over {_count(metrics['dice']['n'], 'case')}, mean Dice is {_and(parts)}.")
    if empty := metrics["dice"]["empty_truths"]:
        called = empty - (model["n"] - metrics["dice"]["n"])
        said.append(f"Tumour is predicted in {called} of {_count(empty, 'case')} without any.")
    return " ".join(said)


def _spread(model: Summary) -> str:
    dice, (case, worst) = model["metrics"]["dice"], worst_first(model)[0]
    if worst["dice"] is None:
        return "No case has a Dice, since every mask is empty."
    return (
        f"The whole tumour's median Dice is {dice['median']:.2f}, with {len(_poor(model))} of "
        f"{dice['n']} under {POOR_DICE}. The worst is {case}, at {worst['dice']:.2f}."
    )


def _poor(model: Summary) -> list[Summary]:
    scored = (case for case in model["per_case"].values() if case["dice"] is not None)
    return [case for case in scored if case["dice"] < POOR_DICE]


def _paired(summary: Summary) -> str:
    (_, first), *others = leading(summary).items()
    pairs = {p["model"]: p["metrics"] for p in summary["paired"] if p["minus"] == first["label"]}
    said = []
    for name, model in others:
        metrics, clear = pairs[model["label"]], dict[str, list[str]]()
        if not (parts := _of_regions(metrics, summary["regions"], "+.3f")):
            said.append(f"{name} and A have no case with a Dice in common.")
            continue
        for region in summary["regions"]:
            if (found := cell(metrics[named("dice", region)], "", 0, "higher")) and found.change:
                clear.setdefault(found.change, []).append(f"the {region_title(region).lower()}")
        verdict = ", and ".join(f"{change} for {_and(where)}" for change, where in clear.items())
        verdict = f"{name} is {verdict}." if clear else f"{name} does not clearly differ from A."
        if not clear and metrics["dice"]["n"] < LEAST_TO_TELL:
            verdict = f"There are too few cases to tell {name} from A."
        said.append(f"{verdict} Case by case, its Dice minus A's is {_and(parts)}.")
    return "\n".join(said)


def _errors(model: Summary) -> str:
    missed, over = (model["metrics"][name]["value"] for name in ("missed_ml", "overcalled_ml"))
    return (
        f"On average {missed:.1f} mL is missed and {over:.1f} mL over-called, with "
        f"{_count(_total(model, 'missed_lesions'), 'missed lesion')} and "
        f"{_total(model, 'false_lesions'):.0f} false in all."
    )


def _uncertainty(model: Summary, retained: Sequence[float]) -> str:
    if not (referral := model["referral"]["voxels"]):
        return "A plain mask has none."
    # Every entry that has any uncertainty has the entropy, so theirs can be set side by side.
    kept, every = (referral["entropy"]["accuracy"][retained.index(s)]["value"] for s in (_KEPT, 1))
    if every == 1:
        return "No voxel is wrong."
    return (
        f"The {1 - _KEPT:.0%} of voxels with the highest entropy hold "
        f"{1 - _KEPT * (1 - kept) / (1 - every):.0%} of the errors."
    )


def _trust(model: Summary) -> str:
    if not (given := model["metrics"]["interval_coverage"]["n"]):
        return "No case has calibrated read-outs."
    poor, lacking = _poor(model), model["n"] - given
    caught = sum(bool(case["needs_review"]) for case in poor)
    return (
        f"The 90% volume interval holds the truth in {_total(model, 'interval_coverage'):.0f} of "
        f"{_count(given, 'case')}{f', and is withheld in {lacking}' * bool(lacking)}. "
        f"Flagged for review: {_total(model, 'needs_review'):.0f} of {model['n']}"
        f"{f', with {caught} of the {len(poor)} under Dice {POOR_DICE}' * bool(poor)}."
    )
