"""Sentences that the dock, the command line and the saved result all use."""

INTENDED_USE = "For research, not for diagnosis. Made for untreated glioma."
VOLUME_OF = "whole tumour with oedema"
EMPTY = "No tumour was found. That does not exclude tumour."
SYNTHETIC = "This case is synthetic: its figures say nothing of the model's quality."
TRAINING_CASE = "The model was trained on a case of this name, so it may look better than it is."
CALIBRATION_CASE = "The model was calibrated on a case of this name, so this is no test of that."
ONE_SAMPLE = "One sample has no spread: the uncertainty map is empty, which does not mean sure."
PLAIN_MASK = "This prediction is a plain mask: it has no uncertainty, which does not mean sure."
ONE_MAP = (
    "This prediction is one probability map, without samples: its only sign of uncertainty is "
    "how near it lies to 0.5."
)
IMPORTED = "These are another program's predictions, for which nothing here is calibrated."
INTERVAL = "90% volume interval: {:.1f} to {:.1f} mL"
EXPECTED_DICE = "Expected Dice: {:.2f}"
AGAINST_TRUTH = (
    "Against the truth: Dice {dice:.3f}, missed {missed_ml:.1f} mL, "
    "over-called {overcalled_ml:.1f} mL"
)
