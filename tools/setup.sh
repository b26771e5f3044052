#!/usr/bin/env bash
# Makes .venv with the development tools, and links this checkout into it as the collection gpufleet.rollout.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
  echo "Ansible needs Python 3.11 or later here. Install one and name it: make PYTHON=python3.12" >&2
  exit 1
fi
if ! "$python" -c 'import ensurepip' 2>/dev/null; then
  if [ "$(id -u)" != 0 ]; then
    echo "Python's venv module is missing. Install it: sudo apt-get install python3-venv" >&2
    exit 1
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq python3-venv
fi

"$python" -m venv .venv
.venv/bin/pip install --quiet -r requirements-dev.txt
mkdir -p .venv/collections/ansible_collections/gpufleet
ln -sfn "$PWD" .venv/collections/ansible_collections/gpufleet/rollout
