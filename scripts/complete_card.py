"""Write a shipped model: python scripts/complete_card.py MODEL REPORT OUT

It adds the terms of use, and the figures from the folder that `napari-pbnn evaluate` wrote.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

from napari_pbnn import load_model
from napari_pbnn.evaluation.catalogue import PRINTED

TERMS = (
    "For research, not for diagnosis. Trained on scans labelled by the raters of the BraTS "
    "challenges; cite Menze et al. 2015 (doi:10.1109/TMI.2014.2377694), Bakas et al. 2017 "
    "(doi:10.1038/sdata.2017.117), Bakas et al. 2018 (arXiv:1811.02629) and Baid et al. 2021 "
    "(arXiv:2107.02314; data doi:10.7937/jc8x-9874, CC BY 4.0)."
)
AFRICA_TERMS = (
    " It also learnt from BraTS-Africa (Adewole et al. 2024, doi:10.7937/v8h6-8x67; not for "
    "commercial use) and a scan of multiple sclerosis (Lesjak et al. 2017, CC BY)."
)
FIGURES = (*PRINTED, "interval_width")


def main(source: str, report: str, out: str) -> None:
    model = load_model(source)
    evaluation = json.loads(Path(report, "evaluation.json").read_text(encoding="utf-8"))
    (entry,) = (each for each in evaluation["models"] if each["fingerprint"] == model.fingerprint)
    quality = {
        "cases": evaluation["cases"],
        "samples": entry["samples"],
        "metrics": {name: entry["metrics"][name] for name in FIGURES},
    }
    listed = Path(__file__).with_name("folds.csv").read_text(encoding="utf-8").splitlines()
    african = [line.partition(",")[0] for line in listed if "SSA" in line]
    terms = TERMS + AFRICA_TERMS * any(name in model.card.fitted_on for name in african)
    card = model.card.model_copy(update={"terms": terms, "quality": quality})
    replace(model, card=card).save(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
