"""The page that `napari-pbnn report` writes."""
