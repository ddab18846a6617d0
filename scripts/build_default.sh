#!/bin/sh
# Rebuild the shipped model `default` and its figures: sh scripts/build_default.sh DATA WORK
# DATA holds the folders train, calibration and test. It takes about two hours on two cores.
set -eu
data=$1
work=$2
here=$(dirname "$0")
shipped=$here/../src/napari_pbnn/models/weights/default.safetensors

train() {
    napari-pbnn train "$data/train" --width 16 --growth 1.5 --dropout 0 --neighbours 2 \
        --drop-sequence 0.15 "$@"
}

# finish NAME HOLD_OUT: go on from the first stage with varied lesions, then make the pBNN.
finish() {
    train --start-from "$work/first.safetensors.checkpoint" --vary-lesion 0.5 --steps 2600 \
        --learning-rate 0.003 --seed 1 --hold-out "$2" --out "$work/$1-parent.safetensors"
    napari-pbnn bayesianize "$work/$1-parent.safetensors" "$data/train" --layer encoder_1a \
        --kl-weight 100 --delta 0.2 --out "$work/$1.safetensors"
}

train --vary-lesion 0 --steps 6000 --learning-rate 0.004 --hold-out 7 --out "$work/first.safetensors"
finish stand-in 7
finish all 0
napari-pbnn calibrate "$work/all.safetensors" "$data/train" "$data/calibration" \
    --stand-in "$work/stand-in.safetensors" --samples 8 --out "$work/default.safetensors"
napari-pbnn evaluate "$data/test" --model "$work/default.safetensors" --out "$work/report"
python "$here/complete_card.py" "$work/default.safetensors" "$work/report" "$shipped"
