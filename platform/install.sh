#!/bin/sh
# Installs Lexmill with the builds of torch and FAISS that suit this machine.
# Usage: [PYTHON=python3] [GPU=yes|no] platform/install.sh PIP_ARGUMENT...
set -eu

torch=torch==2.16.0
pip="${PYTHON:-python3} -m pip --disable-pip-version-check --quiet"
if [ -z "${GPU:-}" ]; then
    nvidia-smi -L >/dev/null 2>&1 && GPU=yes || GPU=no
fi

if [ "$GPU" = no ] && [ "$(uname -s)" = Linux ]; then
    # PyPI's Linux build brings gigabytes of CUDA. Pip's own sources go first, for mirrors.
    $pip install "$torch+cpu" 2>/dev/null ||
        $pip install "$torch+cpu" --retries 1 --index-url https://download.pytorch.org/whl/cpu 2>/dev/null ||
        echo "Torch's CPU build is out of reach, so this takes the larger one from PyPI."
fi
$pip install "$torch" "$@"

if [ "$GPU" = yes ]; then
    # Both packages own the module `faiss`, so the one must go before the other comes.
    $pip uninstall --yes faiss-cpu faiss-gpu
    $pip install 'faiss-gpu>=1.15'
fi
