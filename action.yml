name: Set up nogpu
description: Installs nogpu, which runs CUDA programs on the CPU, and keeps its cache between runs.

inputs:
  package:
    description: What pip installs, such as the path or URL of nogpu's wheel
    required: true
  extras:
    description: The wheel's extras, with commas between them. Empty for a toolkit that the machine has
    default: compiler
  gpu:
    description: The GPU of later steps, such as b200
    default: ""
  gpus:
    description: How many GPUs
    default: ""
  link:
    description: What joins them; pcie, nvlink or nvswitch
    default: ""
  driver:
    description: The driver branch, such as 580
    default: ""
  cache-key:
    description: Keeps apart the caches of jobs that differ in more than their machine
    default: ""

outputs:
  cache-dir:
    description: The folder of nogpu's cache
    value: ${{ steps.install.outputs.cache-dir }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/package/action/install.sh"
      env:
        INPUT_PACKAGE: ${{ inputs.package }}
        INPUT_EXTRAS: ${{ inputs.extras }}
        INPUT_GPU: ${{ inputs.gpu }}
        INPUT_GPUS: ${{ inputs.gpus }}
        INPUT_LINK: ${{ inputs.link }}
        INPUT_DRIVER: ${{ inputs.driver }}
        INPUT_CACHE_KEY: ${{ inputs.cache-key }}
    # A saved cache cannot be changed, so each commit saves its own and starts from the newest.
    - uses: actions/cache@v4
      with:
        path: ${{ steps.install.outputs.kept }}
        key: ${{ steps.install.outputs.key }}-${{ github.sha }}
        restore-keys: ${{ steps.install.outputs.key }}-
