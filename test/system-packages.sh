#!/bin/sh
# Installs the Debian packages that the tests need, if any is missing.
set -eu

packages="rsyslog clang-format curl g++ iproute2 openssl strace util-linux bsdutils zstd"

if ! command -v dpkg-query >/dev/null; then
  echo "Not a Debian system: the tests need the equivalents of: $packages" >&2
  exit 0
fi
missing=
for package in $packages; do
  [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

[ "$(id -u)" = 0 ] && as_root= || as_root=sudo
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
