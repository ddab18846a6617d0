"""From a MONAI bundle or a checkpoint to a model. Nothing that they hold is run.

A bundle's `configs/inference.json` or `.yaml` gives the network, the preprocessing, the inferer and
the activation, and its `metadata.json` names the inputs and the regions. Any flag overrides these.
Steps that clean the mask are not applied. `$` expressions are never evaluated, so the import stops
if it needs one, or if it meets a transform that it does not know. It knows `Orientationd`, `Flipd`,
`Transposed`, `Spacingd` to 1 mm, `CropForegroundd`, `DivisiblePadd`, `ConcatItemsd`,
`NormalizeIntensityd` and the `ScaleIntensity` transforms, under a `SlidingWindowInferer`,
`SliceInferer` or `SimpleInferer`.

Plain, Lightning, ignite, DDP, `torch.compile`, TorchScript and safetensors checkpoints are read,
and so are pickled modules from torch 1.6 on. A region is the sum of its softmax classes, or the
likeliest of its sigmoid outputs. A region with a name of its own gets maps and a volume, but no
score.

Inside the brain, the probabilities equal MONAI's to rounding error, unless reading the scan changed
its spacing or its background. Outside it they are 0. `--check` names any other order of sequences
or axes that gains over 0.05 of Dice.
"""
