import numpy as np
from scipy import special

from napari_pbnn.training.risk_fitting import Voxels, fit_error_risk
from napari_pbnn.uncertainty import error_risk


def test_the_fit_recovers_known_chances_despite_favouring_doubtful_voxels():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(len(error_risk.FEATURES), 200_000)).astype(np.float32)
    row = dict(zip(error_risk.FEATURES, table, strict=True))
    np.abs(row["doubt_2mm"], out=row["doubt_2mm"])
    chance = special.expit(2 * row["logit"] - np.abs(row["deviation"]) - 2)
    fitted = fit_error_risk([Voxels.sample(table, rng.random(chance.shape) < chance)])
    found = error_risk.apply(fitted, table)
    assert abs(found.mean() - chance.mean()) < 0.01
    assert np.abs(found - chance).mean() < 0.03
