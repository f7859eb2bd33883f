#!/usr/bin/env bash
# Installs the committed marl from a wheel and from a git URL, each in a clean venv outside the checkout, and runs it.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$checkout/.venv/bin/python  # Of the version that marl needs. `make test` sets it up.
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
"$python" -m pip wheel --quiet --no-deps "git+file://$checkout"
for source in marl_suite-*.whl "git+file://$checkout"; do
    rm -rf venv runs
    "$python" -m venv venv
    venv/bin/pip install --quiet --no-compile --constraint "$checkout/constraints.txt" "$source"
    test -f venv/lib/python*/site-packages/marl/py.typed
    venv/bin/marl train pong --steps 2k 2>/dev/null
    venv/bin/marl match runs/pong random --games 2 --max-steps 300
    venv/bin/marl report runs/pong --games 0
done
