#!/bin/sh
# Usage: compile.sh NVCC ARCH SOURCE PROGRAM [FLAGS]
# Builds one conformance program. A first line "// nvcc: FLAGS" in the source adds flags, which may
# choose another architecture or language standard.
set -euf
nvcc=$1 arch=$2 source=$3 program=$4
shift 4
own=$(sed -n '1s|^// nvcc:||p' "$source")
case $own in *-arch* | *-gencode*) ;; *) set -- "-arch=$arch" "$@" ;; esac
case $own in *-std*) ;; *) set -- -std=c++20 "$@" ;; esac
case "$own " in *" -G "*) ;; *) set -- -lineinfo "$@" ;; esac
mkdir -p "$(dirname "$program")"
# shellcheck disable=SC2086
exec "$nvcc" "$source" -o "$program" "$@" $own
