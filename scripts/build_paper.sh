#!/bin/sh
# Rebuild the shipped model `paper` and its figures: sh scripts/build_paper.sh DATA WORK
# DATA holds the folders train, calibration and test. It takes about two hours on one core,
# and writes WORK/paper.safetensors.
set -eu
data=$1
work=$2
here=$(dirname "$0")

train() {
    napari-pbnn train "$data/train" --hold-out 7 --batch 8 --crop 64 "$@"
}

train --vary-lesion 0 --steps 2800 --learning-rate 0.001 --out "$work/paper-first.safetensors"
train --start-from "$work/paper-first.safetensors.checkpoint" --vary-lesion 0.4 --fade-margin 0.25 \
    --steps 1500 --learning-rate 0.0006 --seed 1 --out "$work/paper-parent.safetensors"
napari-pbnn bayesianize "$work/paper-parent.safetensors" "$data/train" --layer encoder_1a \
    --kl-weight 100 --delta 0.2 --steps 200 --slices 16 --learning-rate 0.00002 \
    --out "$work/paper-pbnn.safetensors"
napari-pbnn calibrate "$work/paper-pbnn.safetensors" "$data/train" "$data/calibration" \
    --samples 4 --spoiled 0 --out "$work/paper-calibrated.safetensors"
napari-pbnn evaluate "$data/test" --model "$work/paper-calibrated.safetensors" --samples 4 \
    --out "$work/paper-report"
python "$here/complete_card.py" "$work/paper-calibrated.safetensors" "$work/paper-report" \
    "$work/paper.safetensors"
