"""The partially Bayesian method, for any torch module. The names in `__all__` are public.

The module must have one input and one output. In `eval()` a Bayesian layer uses its mean weights.
To reload a network, call `make_bayesian` and then `load_state_dict`.
"""

from napari_pbnn.bayes.draws import sample
from napari_pbnn.bayes.elbo import kl_divergence
from napari_pbnn.bayes.fitting import fit
from napari_pbnn.bayes.priors import Prior, make_bayesian
from napari_pbnn.bayes.sensitivity import LayerSensitivity, rank_layers

__all__ = [
    "LayerSensitivity",
    "Prior",
    "fit",
    "kl_divergence",
    "make_bayesian",
    "rank_layers",
    "sample",
]
