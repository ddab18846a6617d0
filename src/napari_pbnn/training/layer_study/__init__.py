"""Section 6 of the paper: how near each one-layer pBNN comes to the full BNN.

A study fits a pBNN of each layer and the full BNN, and writes the paper's Figures 6 to 9. It fits a
Beta distribution to 100 samples of each brain pixel, and sums the KL over a slice. Most pixels are
all but certain, so their variance is raised to `--floor`.

In version 1, `study.json` has `model`, `settings`, `floor`, `layers`, `spearman`, the comparison
again under other `floors`, the `full` BNN against its own further draws, and the `deterministic`
model. `layers.csv` has `layer`, `parameters`, `sensitivity`, `rank`, `kl`, `d_norm`, `pareto`,
`floored`, `spread` and `dice`. Beside them lie the plots, `models/`, and `work/` to resume from.
"""
