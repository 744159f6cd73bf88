# Sourced by the test and benchmark scripts.
to_install=()
to_unpack=()
programs=$PWD/.programs
PATH=$programs/bin:$PATH

# need PACKAGE PROBE…: notes the Debian package for installing, unless the probe succeeds.
need() { "${@:2}" >/dev/null 2>&1 || to_install+=("$1"); }

# borrow PACKAGE PROBE…: the same for a package that would add a service or a user. It is only unpacked.
borrow() { "${@:2}" >/dev/null 2>&1 || to_unpack+=("$1"); }

as_root() { if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi; }

# npm_packages FOLDER…
npm_packages() {
  for folder in "$@"; do
    [ "$folder/node_modules/.package-lock.json" -nt "$folder/package-lock.json" ] && continue
    echo "Installing the npm packages of $folder/package.json"
    npm ci --prefix "$folder" --ignore-scripts
  done
}

# Unpacks the noted packages and what they lack. No script of theirs runs, and root is not needed.
unpack() {
  local apt=(apt-get -qq -o "Dir::State::lists=$programs/apt/lists" -o "Dir::Cache=$programs/apt"
    -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$programs"/{bin,apt/lists/partial,apt/archives/partial}
  "${apt[@]}" update
  "${apt[@]}" install --download-only --reinstall --no-install-recommends "${to_unpack[@]}"
  for package in "$programs"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$programs/root"; done
  rm -r "$programs/apt"

  local root=$programs/root libraries
  libraries=$(find "$root" -name 'lib*.so*' -printf '%h\n' | sort -u | paste -sd:)
  php_launcher
  for name in redis-server redis-cli promtool supervisord tini dumb-init time chpst systemd-analyze; do launcher "$name" "$root/usr/bin/$name"; done
  launcher cron "$root/usr/sbin/cron"
}

# The unpacked PHP, or else the machine's, with the unpacked extensions and libraries. A variable names the settings,
# so that they also reach a PHP that this one starts.
php_launcher() {
  mkdir -p "$programs/php" "$root/usr/share/php"
  # Debian's libraries find each other by relative paths, so they must all be in one tree.
  [ ! -d /usr/share/php ] || tar -cC /usr/share/php . | tar -xC "$root/usr/share/php" --skip-old-files
  {
    echo "include_path=\".:$root/usr/share/php\""
    echo "memory_limit=-1"
    for extension in "$root"/usr/lib/php/*/{ctype,iconv,mbstring,tokenizer,posix,sockets,igbinary,redis,pdo,pdo_sqlite,dom,xml,intl}.so; do
      [ ! -e "$extension" ] || echo "extension=\"$extension\""
    done
  } >"$programs/php/unpacked.ini"
  local unpacked=("$root"/usr/bin/php[0-9]*) settings=$programs/php
  if [ -e "${unpacked[0]}" ]; then
    launcher php "${unpacked[0]}" "PHP_INI_SCAN_DIR=${settings@Q}"
  else
    launcher php /usr/bin/php "PHP_INI_SCAN_DIR=:${settings@Q}"
  fi
}

# launcher NAME PROGRAM [VARIABLE=VALUE]: puts an unpacked program on the PATH.
launcher() {
  [ -e "$2" ] || return 0
  rm -f "$programs/bin/$1"
  printf '#!/bin/sh\nexport LD_LIBRARY_PATH=%s PYTHONPATH=%s %s\nexec %s "$@"\n' \
    "${libraries@Q}" "${root@Q}/usr/lib/python3/dist-packages" "${3:-}" "${2@Q}" >"$programs/bin/$1"
  chmod +x "$programs/bin/$1"
}

# Gets what was noted and the npm packages, and builds.
prepare() {
  if [ ${#to_install[@]} -gt 0 ]; then
    echo "Installing Debian packages, as root: ${to_install[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${to_install[@]}"
  fi
  if [ ${#to_unpack[@]} -gt 0 ]; then
    echo "Unpacking Debian packages into $programs, without installing them: ${to_unpack[*]}"
    unpack
  fi
  npm_packages . bench
  npm run --silent build
  # Node parses this bundle of certificates at every start, and thousands of processes follow.
  unset NODE_EXTRA_CA_CERTS
}
