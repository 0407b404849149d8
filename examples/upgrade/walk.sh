#!/bin/sh
# Takes pipeline.cu from R580 on h100 to R620 on rubin. It needs nogpu in PATH, and writes to the current folder.
set -eu
here=$(dirname "$0")
step() { printf '\n== %s\n' "$1"; }

step "Build for the H100, as before"
nogpu nvcc -std=c++20 -arch=sm_90 "$here/pipeline.cu" -o pipeline

step "Where does the new form of the pipeline run?"
nogpu matrix --gpu h100,b200,rubin --driver 580,615,620 --html matrix.html --junit matrix.xml ./pipeline after || [ $? = 1 ]

step "Why not on a Rubin with R615?"
nogpu doctor --gpu rubin --driver 615 pipeline || [ $? = 1 ]

step "Add a cubin for Rubin, so that no driver has to compile PTX"
nogpu prune --precompile -arch sm_90,sm_107 pipeline -o shipped
nogpu doctor --gpu rubin --driver 620 shipped

step "Record the old form on the old machine, and the new form on the new one"
nogpu run --gpu h100 --driver 580 --record before.json ./pipeline before
nogpu run --gpu rubin --driver 620 --record after.json --trace trace.json ./shipped after

step "Compare them"
nogpu compare --html compare.html --junit compare.xml before.json after.json
