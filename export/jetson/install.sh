#!/usr/bin/env bash
# Installs kanedge on JetPack 6.1 or newer, in an environment that sees JetPack's TensorRT and OpenCV.
# Usage: export/jetson/install.sh [FOLDER [EXTRAS]], as in: export/jetson/install.sh ~/kanedge-venv cart
# The steps are in the package, so that an installed kanedge can repeat them without this clone.
set -euo pipefail
venv="$(realpath -m "${1:-$HOME/kanedge-venv}")"
cd "$(dirname "$0")/../.."
exec "${SYSTEM_PYTHON:-/usr/bin/python3}" -B -m kanedge.tools.jetson \
    --create "$venv" --install "$PWD[gpu${2:+,$2}]" "${@:3}"
