#!/usr/bin/env bash
# Installs the peers that the machine lacks, builds, and runs the given sections (default: all but soak).
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/prepare.sh
# The peers must be installed: what the tests have unpacked starts through a script, and is not on a trial's PATH.
PATH=${PATH#"$programs/bin:"}

need supervisor command -v supervisord
need runit command -v runsvdir
need s6 command -v s6-svscan
need chromium command -v chromium
need wrk command -v wrk
need php-cli command -v php
need php-redis php -r 'exit(extension_loaded("redis") ? 0 : 1);'
need redis-server command -v redis-server
prepare

exec node --import tsx bench/main.ts "$@"
