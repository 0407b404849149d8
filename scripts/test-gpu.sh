#!/bin/bash
# Runs the conformance programs on this machine's GPU. It needs nvcc 13.0 or newer, and nothing of nogpu.
set -euo pipefail
cd "$(dirname "$0")/.."
nvcc=${NVCC:-nvcc}
command -v "$nvcc" >/dev/null || { echo "There is no $nvcc in PATH. Set NVCC to its path." >&2; exit 1; }

names=$(basename -s .cu tests/conformance/*.cu)
rm -rf build/gpu
# A program that does not build is reported below with the others that fail.
xargs -P "$(nproc)" -I NAME -t \
  tests/conformance/compile.sh "$nvcc" native tests/conformance/NAME.cu build/gpu/NAME -lcuda <<<"$names" || true

failed=()
for name in $names; do
  echo "== $name"
  "build/gpu/$name" || failed+=("$name")
done
if [ ${#failed[@]} != 0 ]; then
  echo "Failed: ${failed[*]}" >&2
  exit 1
fi
echo "All conformance programs passed."
