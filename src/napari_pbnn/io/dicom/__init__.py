"""DICOM: studies and series in, a segmentation out. Imported only when there is DICOM."""
