"""From an evaluation's figures to the errors behind them: the gallery, and two models paired."""
