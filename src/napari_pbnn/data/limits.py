"""How much is read before input is refused. Each limit is well above real use."""

MAX_FILE_VOXELS = 300_000_000
"""In one file. A volume of 512 x 512 x 512 has 134 million."""
MAX_WORKING_VOXELS = 64_000_000
"""On the working grid, which makes a cube of 400 mm. A BraTS case has 9 million."""
MAX_CHANNELS = 16
"""The volumes in one file."""
MAX_LABELS = 32
"""In one segmentation."""
MAX_FILES = 2_000_000
"""In one search."""
MAX_STUDY_FILES = 50_000
"""In one DICOM study."""
SPACING_MM = (0.05, 20.0)
"""The shortest and the longest side of a voxel."""
