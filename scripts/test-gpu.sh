#!/bin/bash
# Runs the conformance programs on this machine's GPU. It needs nvcc 13.0 or newer, and nothing of nogpu.
# What each program printed is left in build/gpu/.
set -euo pipefail
cd "$(dirname "$0")/.."
export NVCC=${NVCC:-nvcc}
command -v "$NVCC" >/dev/null || { echo "There is no $NVCC in PATH. Set NVCC to its path." >&2; exit 1; }
SM=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader --id=0 | tr -d .)
export SM

try() {
  local source=$1 program=build/gpu/${1##*/} only
  program=${program%.cu}
  only=$(sed -nE '1s/.*arch=compute_([0-9]+)[af].*/\1/p' "$source")
  if [ "${only:-$SM}" != "$SM" ]; then
    echo "not run $source: it is for sm_$only"
  elif ! tests/conformance/compile.sh "$NVCC" native "$source" "$program" -lcuda >"$program.log" 2>&1; then
    echo "FAILED  $source does not build: see $program.log"
    return 1
  elif "$program" >"$program.txt" 2>"$program.log"; then
    echo "ok      $source: $(tail -n 1 "$program.txt")"
  else
    echo "FAILED  $source: $(tail -n 1 "$program.txt")"
    cat "$program.log"
    return 1
  fi
}
export -f try

rm -rf build/gpu
mkdir -p build/gpu
printf '%s\n' tests/conformance/*.cu | xargs -P "$(nproc)" -n 1 bash -c 'try "$0"'
