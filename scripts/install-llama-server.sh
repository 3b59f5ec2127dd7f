#!/bin/sh
# Usage: install-llama-server.sh DIR
# Put conda-forge's CPU build of llama.cpp in DIR, for the tests of served models, unless one is at hand.
set -eu

if [ -x "$1/bin/llama-server" ] || command -v llama-server >/dev/null; then
    exit 0
fi
micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$1" "llama.cpp=*=cpu*"
