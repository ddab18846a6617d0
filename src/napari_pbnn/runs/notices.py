"""Sentences that the dock, the command line and the saved result all use."""

INTENDED_USE = "For research, not for diagnosis. Made for untreated glioma."
VOLUME_OF = "whole tumour with oedema"
EMPTY = (
    "No tumour was found. That does not exclude tumour. Scroll through FLAIR and T1ce yourself, "
    "and click on any tumour that you see."
)
LESION_LEFT_OUT = (
    "A piece of {:.1f} mL is left out of the mask as probably false. Look at it: if it is tumour, "
    "take its finding."
)
ENHANCING_LEFT_OUT = (
    "{:.2f} mL seems to enhance, which is too little to be given as enhancing tumour. Look at it "
    "on T1ce: it is a finding of the enhancing tumour."
)
OUTLINE_UNRELIABLE = (
    "Without {} this model cannot outline the tumour, and may miss all of it. Take whatever it "
    "gives as a draft, and check every slice."
)
REGIONS_UNKNOWN = "Without {} the {} are not known, so they are not given. Add that series."
SYNTHETIC = (
    "This case is synthetic: its figures say nothing of the model's quality. Judge that on real "
    "scans."
)
TRAINING_CASE = (
    "The model was trained on a case of this name, so it may look better than it is. Judge the "
    "model on other cases."
)
CALIBRATION_CASE = (
    "The model was calibrated on a case of this name, so this is no test of that. Judge the model "
    "on other cases."
)
ONE_SAMPLE = (
    "One sample has no spread: the uncertainty map is empty, which does not mean sure. Draw more "
    "samples, or check the outline on every slice."
)
PLAIN_MASK = (
    "This prediction is a plain mask: it has no uncertainty, which does not mean sure. Check the "
    "outline on every slice."
)
ONE_MAP = (
    "This prediction is one probability map, without samples: its only sign of uncertainty is "
    "how near it lies to 0.5. Give its folds too, or check the outline on every slice."
)
IMPORTED = (
    "These are another program's predictions, for which nothing here is calibrated. Report the "
    "volume without a range."
)
REDRAWN = (
    "The reader has redrawn most of this outline, so the model's range and error risk do not "
    "describe it. Report the volume without a range."
)
INTERVAL = "90% volume interval: {:.1f} to {:.1f} mL"
EXPECTED_DICE = "Expected Dice: {:.2f}"
AGAINST_TRUTH = (
    "Against the truth: Dice {dice:.3f}, missed {missed_ml:.1f} mL, "
    "over-called {overcalled_ml:.1f} mL"
)


def left_out(volume_ml: float) -> str:
    """Say how much a mask leaves out. It is an empty string if that is nothing."""
    amount = f"{volume_ml:.2f} mL" if volume_ml >= 0.01 else "under 0.01 mL"
    return f"Left out as probably false: {amount} (in the findings)" if volume_ml else ""
