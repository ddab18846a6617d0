"""Brain-tumour segmentation with uncertainty, from a partially Bayesian U-Net."""
