"""From an evaluation's figures to the errors behind them: the gallery, and two models paired.

Both read only what `evaluate` kept, so they need no scan and no model.

`errors.csv`
    A row for each error: `model`, `case`, `kind`, `detail`, `scattered`, `count`, `region`,
    `volume_ml`, `confident_ml`, `confidence`, `side`, its `slice`, `row` and `column`, each
    region's `wrong_ml`, and `tags`.
`kinds.csv`
    A row for each `model` and `kind`, with the counts and volumes of its errors.
`paired.csv`
    A row for each case: the `metric` under `a` and `b`, their `difference`, `a_right_ml`,
    `b_right_ml` and `both_wrong_ml`, and the cohort's `mean_difference` with its interval.
"""
