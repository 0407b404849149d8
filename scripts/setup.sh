#!/bin/bash
# Says what is missing, then installs it: Debian packages on the system, and PyPI packages under build/.
# With the argument `clients`, installs only the Python clients that tests/clients needs.
set -euo pipefail
cd "$(dirname "$0")/.."

listed() { grep -v '^#\|^$' "scripts/$1"; }

missing_debian_packages() {
  local installed
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
  listed debian-packages.txt | grep -vxF "$installed" || true
}

# Succeeds if the folder $2 holds every pinned package of the list $1.
holds_pins() {
  local pin
  for pin in $(listed "$1"); do
    pin=${pin//-/_}
    [ -d "$2/${pin/==/-}.dist-info" ] || return 1
  done
}

announce() {
  echo "Will install $1:"
  xargs <<<"$2" | fold -s -w 100 | sed 's/^/    /'
}

install_debian_packages() {
  local as_root=()
  if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null || { echo "Install these Debian packages as root, then try again." >&2; exit 1; }
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
}

pip_install() { build/venv/bin/python -m pip install --disable-pip-version-check "$@"; }

# Installed aside and then moved, so that an interrupted download never looks complete.
install_toolkit() {
  rm -rf build/toolkit.partial
  pip_install --no-deps --target build/toolkit.partial -r scripts/toolkit-requirements.txt
  rm -rf build/toolkit
  mv build/toolkit.partial build/toolkit
}

# The records of the packages move last, for the same reason.
install_headers() {
  rm -rf build/headers.partial
  pip_install --no-deps --target build/headers.partial -r scripts/header-requirements.txt
  cp -r build/headers.partial/nvidia/*/include build/toolkit/nvidia/cu13/
  cp -r build/headers.partial/*.dist-info build/toolkit/
  rm -rf build/headers.partial
}

if [ "${1:-}" = clients ]; then
  holds_pins client-requirements.txt "$(echo build/clients/lib/python*/site-packages)" && exit
  announce "from PyPI into build/clients" "$(listed client-requirements.txt)"
  python3 -m venv --clear build/clients
  exec build/clients/bin/python -m pip install --disable-pip-version-check -r scripts/client-requirements.txt
fi

debian=()
if command -v dpkg-query >/dev/null; then
  mapfile -t debian < <(missing_debian_packages)
else
  echo "This is not Debian: install the equivalents of scripts/debian-packages.txt yourself." >&2
fi
needs_python=true needs_toolkit=true needs_headers=true
if holds_pins python-requirements.txt "$(echo build/venv/lib/python*/site-packages)"; then needs_python=false; fi
if holds_pins toolkit-requirements.txt build/toolkit; then needs_toolkit=false; fi
if ! $needs_toolkit && holds_pins header-requirements.txt build/toolkit; then needs_headers=false; fi

if [ ${#debian[@]} != 0 ]; then announce "with apt-get, as root" "${debian[*]}"; fi
if $needs_python; then announce "from PyPI into build/venv" "$(listed python-requirements.txt)"; fi
if $needs_toolkit; then
  announce "from PyPI into build/toolkit, under NVIDIA's licence" "$(listed toolkit-requirements.txt)"
fi
if $needs_headers; then
  announce "the headers of these, likewise" "$(listed header-requirements.txt)"
fi

if [ ${#debian[@]} != 0 ]; then install_debian_packages "${debian[@]}"; fi
if $needs_python; then
  python3 -m venv --clear build/venv
  pip_install -r scripts/python-requirements.txt
fi
if $needs_toolkit; then install_toolkit; fi
if $needs_headers; then install_headers; fi
