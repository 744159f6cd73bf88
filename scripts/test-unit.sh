#!/usr/bin/env bash
# Runs the tests that need no build, no root and no program beyond Node and the shell.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/prepare.sh
npm_packages .

pure='^test/(core/|simulation/|layout\.|jobs/clock\.|queue/(json|scaling)\.)|\.unit\.test\.ts$'
if [ $# -eq 0 ]; then mapfile -t files < <(find test -name '*.test.ts' | grep -E "$pure" | sort); else files=("$@"); fi
exec node --import tsx --test --test-concurrency="$(nproc)" --test-reporter=spec "${files[@]}"
