#!/bin/sh
# Rebuild the shipped model `default`: sh scripts/build_default.sh LABELLED FREE TEST WORK
#
# LABELLED holds the cases that folds.csv lists, FREE brains without tumour, and TEST the cases
# for the card's figures. It takes about two hours on two cores, and writes
# WORK/default.safetensors. Run it again after a stop, and it goes on where it was.
# STEPS="2400 3200" sets the length of each fold's two rounds of training. A round that WORK
# already holds is kept as it is.
#
# The shipped weights are not exactly these: their second rounds had 3,200 to 6,400 steps, and only
# those saw large ventricles, strong shading and weak enhancement.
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

# Each round goes on from the one before at the full learning rate, and so ends at other weights.
# Every round gives a member.
round=0
for steps in ${STEPS:-2400 3200}; do
    earlier=$round
    round=$((round + 1))
    for fold in 1 2 3 4; do
        parent=$work/parent-$round-$fold.safetensors
        seed=$((20 * earlier + fold))
        held_out=$(sed -n "s/^\(.*\),$fold\$/--hold-out-case \1/p" "$here/folds.csv")
        set -- --preset regions --tumour-free "$free" --steps "$steps" --seed "$seed"
        [ "$earlier" = 0 ] || set -- "$@" --start-from "$work/parent-$earlier-$fold.safetensors"
        # shellcheck disable=SC2086
        fit "$parent" train "$labelled" $held_out "$@"
        # The members share their Bayesian layers, which are the first parent's two most sensitive.
        fit "$work/pbnn-$round-$fold.safetensors" bayesianize "$parent" "$labelled" \
            --layer encoder_1b --layer input_layer --slices 4 --steps 60 --seed "$seed"
    done
done

# The rest is always made anew, since the number of rounds may have changed. Its samples are cached.
napari-pbnn ensemble "$work"/pbnn-[1-"$round"]-?.safetensors --out "$work/ensemble.safetensors" \
    --overwrite
# shellcheck disable=SC2086
napari-pbnn calibrate "$work/ensemble.safetensors" "$labelled" --samples 4 --spoiled 0 $reading \
    --out "$work/calibrated.safetensors" --overwrite
napari-pbnn evaluate "$test" --model "$work/calibrated.safetensors" --samples 8 \
    --out "$work/report" --overwrite
python "$here/complete_card.py" "$work/calibrated.safetensors" "$work/report" \
    "$work/default.safetensors"
