#!/bin/sh
# Usage: install-torch.sh PYTHON
# On Linux pip's own choice of torch brings gigabytes of CUDA libraries, so with no GPU ask for the CPU build.
set -eu
python=$1
cpu_build="torch==2.13.0+cpu"

if [ "$(uname)" != Linux ] || nvidia-smi >/dev/null 2>&1 || "$python" -c "import torch" 2>/dev/null; then
    exit 0
fi
echo "Installing the CPU build of torch"
"$python" -m pip install --quiet "$cpu_build" 2>/dev/null ||
    "$python" -m pip install --quiet "$cpu_build" --extra-index-url https://download.pytorch.org/whl/cpu ||
    echo "No CPU build was found, so the usual one will be installed."
