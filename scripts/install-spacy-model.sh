#!/bin/sh
# Install spaCy's en_core_web_sm for the given Python interpreter, unless it is there already.
set -eu

if [ $# -ne 1 ]; then
    echo "usage: $0 PYTHON" >&2
    exit 2
fi
python=$1
model=en_core_web_sm

# This also stops the script early when PYTHON is no interpreter.
site_packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

if "$python" -c "import importlib.util, sys; sys.exit(importlib.util.find_spec('$model') is None)"; then
    exit 0
fi

if command -v micromamba >/dev/null; then
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    # The model is plain data and Python, so it is copied over, and conda's own Python and spaCy are left out.
    micromamba create --yes --quiet --no-deps --override-channels --channel conda-forge \
        --prefix "$scratch/env" "spacy-model-$model=3.8"
    cp -RL "$(dirname "$(find "$scratch/env" -type d -name "$model" | head -n 1)")/$model"* "$site_packages"
else
    "$python" -m spacy download "$model"
fi
