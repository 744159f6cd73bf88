#!/usr/bin/env bash
# Gets what the tests need and the machine lacks, builds, and runs the given test files (default: all).
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/prepare.sh

for program in tmux openssl zsh git chromium; do need "$program" command -v "$program"; done
need python3 test -x /usr/bin/python3
for program in wrk gunicorn uvicorn; do need "$program" command -v "$program"; done
for package in celery redis; do need "python3-$package" /usr/bin/python3 -c "import $package"; done
need iproute2 env "PATH=$PATH:/usr/sbin" sh -c 'command -v ip'
need tzdata test -e /usr/share/zoneinfo/UTC
php_library() { test -e "/usr/share/php/$1" -o -e "$programs/root/usr/share/php/$1"; }
borrow php-cli command -v php
borrow php-redis php --ri redis
borrow php-sqlite3 php --ri pdo_sqlite
borrow php-laravel-framework php_library Illuminate
borrow php-symfony-framework-bundle php_library Symfony/Bundle/FrameworkBundle
borrow php-symfony-redis-messenger php_library Symfony/Component/Messenger/Bridge/Redis
for package in redis-server redis-tools; do borrow "$package" command -v redis-server; done
borrow cron env "PATH=$PATH:/usr/sbin" sh -c 'command -v cron'
borrow supervisor command -v supervisord
borrow prometheus command -v promtool
for package in tini dumb-init time; do borrow "$package" type -P "$package"; done
borrow systemd command -v systemd-analyze
borrow php-vlucas-phpdotenv php_library Dotenv
borrow python3-dotenv env "PYTHONPATH=$programs/root/usr/lib/python3/dist-packages" /usr/bin/python3 -c 'import dotenv'
borrow runit command -v chpst
prepare
# Debian has no Valkey. The tests of failovers also run on conda-forge's, where there is a micromamba to get it.
if ! command -v valkey-server >/dev/null && command -v micromamba >/dev/null; then
  echo "Unpacking Valkey from conda-forge into $programs"
  micromamba create -qy -p "$programs/valkey" -c conda-forge valkey-server &&
    mkdir -p "$programs/bin" && ln -sf ../valkey/bin/valkey-server "$programs/bin/"
fi

if [ $# -eq 0 ]; then mapfile -t files < <(find test -name '*.test.ts' | sort); else files=("$@"); fi
run=(node --import tsx --test --test-concurrency=4 --test-reporter=spec "${files[@]}")
export CHAOS_KILLS=${CHAOS_KILLS:-40} CHAOS_SEED=${CHAOS_SEED:-1}

# CI must run the tests that need root. Elsewhere they are skipped, unless we are root and may mount.
if [ -n "${CI:-}" ] || { [ "$(id -u)" -eq 0 ] && unshare --mount true 2>/dev/null; }; then
  as_root env "PATH=$PATH" "CI=${CI:-}" "CHAOS_KILLS=$CHAOS_KILLS" "CHAOS_SEED=$CHAOS_SEED" \
    unshare --mount bash scripts/private-accounts.sh "${run[@]}"
else
  "${run[@]}"
fi
