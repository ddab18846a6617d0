#!/bin/sh
# sh scripts/cpu_torch.sh PYTHON INDEX
# On Linux, PyPI's torch brings about 3 GB of CUDA libraries. Where no NVIDIA GPU could use them,
# install the CPU build from INDEX first, which pip then keeps. An empty INDEX leaves it to PyPI.
set -eu
python=$1 index=$2
[ -n "$index" ] && [ "$(uname)" = Linux ] || exit 0
if nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then exit 0; fi

# A newer one than the package admits would be replaced by PyPI's.
torch=$(grep -o 'torch>=2[^"]*' "${0%/*}/../pyproject.toml")
echo "No NVIDIA GPU was found, so torch's CPU build is taken from $index"
"$python" -m pip install --disable-pip-version-check --retries 1 --index-url "$index" \
    "$torch" torchvision ||
    echo "That failed, so torch comes from PyPI, with about 3 GB of CUDA libraries." >&2
