"""The three planes that a case is pictured in."""

PLANES = ("axial", "coronal", "sagittal")
"""In the order of the working axis that each is cut across."""

SIDES = ("RLAP", "RLSI", "APSI")
"""For each, the letters at a picture's left, right, top and bottom, as a radiologist turns it."""
