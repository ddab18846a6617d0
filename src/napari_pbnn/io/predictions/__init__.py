"""Predictions that another program made: finding them by case name, and reading them.

For a case named `case_1`, these files are understood:

`case_1.nii.gz`, `case_1_pred.mha`, `case_1/prediction.nii.gz`
    One prediction. A mask has no uncertainty.
`case_1.npz` or `case_1_prob.nii.gz`, beside a mask
    Its probabilities, whose uncertainty is their distance from 0 or 1.
`fold_0/case_1.nii.gz`, `case_1_fold0.nii.gz`
    One sample each, whose uncertainty is their standard deviation. The words `seed`, `run`,
    `member` and `model` may stand for `fold`.
`case_1_samples.nii.gz`, in 4-D
    One sample for each volume.

Labels are read as the truth's are, unless they have other numbers or a `dataset.json` in the folder
names them. Probabilities may be one map of the whole tumour, classes that sum to 1 with the
background first, or the three regions. The warnings have these codes:

`imported-left-out`, `imported-labels`, `imported-exchanged`
    Some labels are left out, unknown, or perhaps exchanged.
`imported-regions`
    Three volumes were read as regions, and not as samples.
`imported-header`, `imported-unplaced`, `imported-beyond`
    The header differs from the scan's or gives no position, or a part lies beyond the scan.
`imported-truth`, `imported-copies`
    The prediction equals the truth, or its folds equal each other.
"""
