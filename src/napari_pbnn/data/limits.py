"""How much is read before input is refused. Each limit is well above real use.

The numbers bound a file's voxels, its extent (a cube of 400 mm at the working grid's 1 mm), its
volumes, a mask's labels, the files of one search and of one DICOM study, and a voxel's side.
"""

MAX_FILE_VOXELS = 300_000_000  # a 512 x 512 x 512 volume has 134 million
MAX_WORKING_VOXELS = 64_000_000  # a cube of 400 mm; a BraTS case has 9 million
MAX_CHANNELS = 16
MAX_LABELS = 32  # in one segmentation
MAX_FILES = 2_000_000  # in one search
MAX_STUDY_FILES = 50_000  # in one DICOM study
SPACING_MM = (0.05, 20.0)
