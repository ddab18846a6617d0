#!/bin/sh
# Train and score narrow 2-D baselines: sh scripts/build_baselines.sh DATA WORK
# DATA holds the folders train and test. It takes about half an hour on one core.
set -eu
data=$1
work=$2

for seed in 0 1 2; do
    napari-pbnn train "$data/train" --width 8 --growth 1.5 --neighbours 2 --crop 64 --steps 1200 \
        --learning-rate 0.006 --hold-out 7 --seed $seed --out "$work/narrow$seed.safetensors"
done
napari-pbnn ensemble "$work"/narrow[012].safetensors --out "$work/three.safetensors"

bayesianize() {
    napari-pbnn bayesianize "$work/narrow0.safetensors" "$data/train" --slices 8 "$@"
}

bayesianize --layer encoder_1a --delta 0.2 --out "$work/narrow-pbnn.safetensors"
bayesianize --layer all --kl-weight 1 --out "$work/moped-mfvi.safetensors"
bayesianize --layer all --kl-weight 1 --start random --prior normal --steps 1200 \
    --learning-rate 0.002 --out "$work/mfvi.safetensors"

napari-pbnn evaluate "$data/test" --samples 8 --out "$work/baselines" \
    --model "$work/narrow-pbnn.safetensors" \
    --model "$work/narrow0.safetensors:deterministic,dropout" \
    --model "$work/three.safetensors:ensemble,ensemble-dropout" \
    --model "$work/mfvi.safetensors" --model "$work/moped-mfvi.safetensors"
