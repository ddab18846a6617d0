"""To be removed once the viewer calls `Preparation.save`."""

from napari_pbnn.preprocess.preparation import Preparation, check_destination

__all__ = ["check_destination", "save"]

save = Preparation.save
