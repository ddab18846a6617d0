"""What `napari-pbnn calibrate` stores in a model's card."""

from pydantic import BaseModel, ConfigDict


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Calibration(_Record):
    threshold: float
