#!/bin/sh
# Rebuild the model of three regions: sh scripts/build_regions.sh LABELLED FREE TEST WORK
#
# LABELLED holds the cases that folds.csv lists, FREE brains without tumour, and TEST the cases
# for the card's figures. It takes about an hour and a half on two cores. Run it again after a
# stop, and it goes on where it was. STEPS sets the length of each fold's training, and
# START=checkpoints/regions.safetensors goes on from those weights; give it a new SEED too.
set -eu
labelled=$1
free=$2
test=$3
work=$4
here=$(dirname "$0")
mkdir -p "$work"

# One case's truth has a header that contradicts its scans, though the arrays line up.
reading="--trust-header images"

# fit FILE COMMAND...: write FILE unless it is there, going on from its checkpoint if that is.
fit() {
    file=$1
    shift
    [ ! -e "$file" ] || return 0
    [ ! -e "$file.checkpoint" ] || set -- "$@" --resume
    # shellcheck disable=SC2086
    napari-pbnn "$@" $reading --out "$file"
}

for fold in 1 2 3 4; do
    held_out=$(sed -n "s/^\(.*\),$fold\$/--hold-out-case \1/p" "$here/folds.csv")
    # shellcheck disable=SC2086
    fit "$work/parent-$fold.safetensors" train "$labelled" --preset regions --tumour-free "$free" \
        $held_out --steps "${STEPS:-2400}" --seed "$((${SEED:-0} + fold))" \
        ${START:+--start-from "$START" --member "$fold"}
    # The members of an ensemble share their Bayesian layers: the first parent's two most sensitive.
    fit "$work/pbnn-$fold.safetensors" bayesianize "$work/parent-$fold.safetensors" "$labelled" \
        --layer encoder_1b --layer input_layer --slices 4 --steps 60 --seed "$fold"
done

napari-pbnn ensemble "$work"/pbnn-?.safetensors --out "$work/ensemble.safetensors" --overwrite
fit "$work/calibrated.safetensors" calibrate "$work/ensemble.safetensors" "$labelled" \
    --samples 4 --spoiled 0
napari-pbnn evaluate "$test" --model "$work/calibrated.safetensors" --out "$work/report" --overwrite
python "$here/complete_card.py" "$work/calibrated.safetensors" "$work/report" \
    "$work/regions.safetensors"
