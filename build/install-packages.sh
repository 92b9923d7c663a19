#!/bin/sh
# Installs whichever of the named Debian packages are missing. If it cannot, it prints the command that would.
set -eu

missing=
for package; do
  [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | head -n 1)" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

[ "$(id -u)" = 0 ] && as_root= || as_root=sudo
# shellcheck disable=SC2086
$as_root apt-get update -qq &&
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null &&
  exit 0
echo "packages are missing; on Debian, run: sudo apt-get install$missing" >&2
exit 1
