#!/bin/bash
# The first step of action.yml: installs nogpu, and sets it up for the job's later steps.
set -euo pipefail

fail() {
  echo "nogpu: $1" >&2
  exit 2
}

[ -n "$INPUT_PACKAGE" ] || fail "the input 'package' is empty; give the path or URL of nogpu's wheel"
[[ $INPUT_EXTRAS =~ ^[a-z,\ ]*$ ]] || fail "the input 'extras' takes compiler and headers, with a comma between them"

home=$RUNNER_TEMP/nogpu
python3 -m venv "$home/venv"
pip_install() { "$home/venv/bin/python" -m pip install --disable-pip-version-check "$@"; }
pip_install -- "$INPUT_PACKAGE"
# Or else the next command would look for that name in the index.
[ -x "$home/venv/bin/nogpu" ] || fail "the input 'package' did not install nogpu"
[ -z "$INPUT_EXTRAS" ] || pip_install "nogpu[$INPUT_EXTRAS]"

# Only the command goes on PATH, so that the job keeps its own Python.
mkdir -p "$home/bin"
ln -sf ../venv/bin/nogpu "$home/bin/nogpu"
echo "$home/bin" >>"$GITHUB_PATH"

settings=("NOGPU_CACHE_DIR=$home/cache")
for name in GPU GPUS LINK DRIVER; do
  input=INPUT_$name
  # A second line in GITHUB_ENV would set another variable.
  [[ ${!input} != *[[:cntrl:]]* ]] || fail "the input '${name,,}' must be one line"
  [ -z "${!input}" ] || settings+=("NOGPU_$name=${!input}")
done
env "${settings[@]}" "$home/bin/nogpu" env >/dev/null # a bad machine fails here, with the reason
printf '%s\n' "${settings[@]}" >>"$GITHUB_ENV"

build=$(sha256sum <"$home/venv/lib/nogpu/lib/libnogpu-compiler.so")
key=$(printf '%s\0' "$build" "$GITHUB_JOB" "${settings[@]:1}" "$INPUT_CACHE_KEY" | sha256sum)
# Programs are left out: they are tied to the files of one checkout.
cat >>"$GITHUB_OUTPUT" <<END
cache-dir=$home/cache
key=nogpu-${key:0:32}
kept<<KEPT
$home/cache/kernels
$home/cache/resources
KEPT
END
