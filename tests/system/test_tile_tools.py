"""Tile kernels in `inspect`, `doctor`, `prune` and records."""

import json
import re
from pathlib import Path

import pytest
from conftest import Nogpu
from test_binaries import images
from test_doctor import check_every_machine, diagnose

SOURCE = """
#include <cuda_tile.h>
#include <cstdio>
namespace ct = cuda::tiles;
template <typename Count> __tile__ auto tilesOf(int* elements, Count count) {
  const ct::extents<Count, ct::dynamic_extent> extents{count};
  return ct::partition_view{ct::tensor_span{elements, extents}, ct::shape<16>{}};
}
extern "C" __tile_global__ void plain(int* values, int count) {
  const auto view = tilesOf(values, count);
  auto sum = view.load(0) * 0;
  for (int i = 0; i < count / 16; ++i) sum = sum + view.load(i);
  view.store(sum, 0);
}
extern "C" __tile_global__ void carries(int* values, int count) {
  const auto view = tilesOf(values, count);
  auto last = view.load(0);
  for (int i = 1; i < count / 16; ++i) { const auto next = view.load(i); view.store(last, i); last = next; }
}
extern "C" __tile_global__ void large(int* values, long count) {
  const auto view = tilesOf(values, count);
  view.store(view.load(0), count / 16 - 1);
}
int main() {
  int* values = nullptr;
  if (const int error = cudaMallocManaged(&values, 64 * sizeof(int))) return printf("error %d", error), 0;
  for (int i = 0; i < 64; ++i) values[i] = i;
  plain<<<1, 1>>>(values, 64);
  const int error = cudaGetLastError();
  cudaDeviceSynchronize();
  error == 0 ? printf("ran %d", values[1]) : printf("error %d", error);
}
"""


@pytest.fixture(scope="module")
def program(module_nogpu: Nogpu) -> Path:
    return module_nogpu.build(SOURCE, "--enable-tile", "-std=c++20", "-lineinfo", "-arch=sm_90")


@pytest.fixture
def bytecode(nogpu: Nogpu) -> Path:
    return nogpu.build(SOURCE, "--enable-tile", "-std=c++20", "-arch=sm_90", "--tilebc", name="code.tilebc")


def test_inspect(nogpu: Nogpu, program: Path) -> None:
    (image,) = (each for each in images(nogpu, program) if each["kind"] == "tile")
    assert (image["version"], sorted(image["kernels"])) == ("13.5", ["carries", "large", "plain"])


def test_prediction_and_run_follow_the_rules(nogpu: Nogpu, program: Path) -> None:
    check_every_machine(nogpu, program, [program], "- - - c j j j", first_jit=620)


def test_advisories_are_no_verdicts(nogpu: Nogpu, program: Path) -> None:
    found = [
        re.findall(r"'(\w+)' (carries|can use)", each) for each in diagnose(nogpu, program)["advisories"]
    ]
    assert sorted(found) == [[("carries", "carries")], [("large", "can use")]]
    assert "Advisory, not a verdict" in nogpu("doctor", program).stdout


def test_preview_bytecode_is_tied_to_its_toolkit(nogpu: Nogpu, bytecode: Path) -> None:
    contents = bytecode.read_bytes()
    bytecode.write_bytes(contents[:10] + b"\1" + contents[11:])
    load = diagnose(nogpu, bytecode)["load"]
    assert load["verdict"] == "no" and "tied to CUDA 13.5" in load["notes"][0]


def test_precompiling(nogpu: Nogpu, program: Path) -> None:
    nogpu("prune", "--precompile", "--host", "-arch=sm_100", program, "-o", "shipped")
    assert ["carries", "large", "plain"] in [
        sorted(each["kernels"]) for each in images(nogpu, "shipped") if each["target"] == "sm_100"
    ]
    machine = ["--gpu", "b200", "--driver", "580", "--record", "run.json"]
    assert (
        nogpu.run(*machine, "./shipped", env={"NOGPU_CACHE_DIR": "fresh"}).stdout == f"ran {1 + 17 + 33 + 49}"
    )
    assert not (nogpu.folder / "fresh/kernels").exists()
    run = json.loads((nogpu.folder / "run.json").read_text())
    assert (run["features"], run["kernels"][0]["images"]) == (
        ["tile"],
        [{"image": "sm_100", "path": "cubin"}],
    )


def test_bytecode_newer_than_the_assembler_is_refused(nogpu: Nogpu, bytecode: Path) -> None:
    nogpu.execute(
        nogpu.toolkit / "bin/fatbinary",
        "-64",
        "--compress=false",
        "--create=code.fatbin",
        f"--image3=kind=tileir,sm=90,file={bytecode}",
    )
    fatbin = nogpu.folder / "code.fatbin"
    fatbin.write_bytes(fatbin.read_bytes().replace(b"TileIR\0\x0d\x05", b"TileIR\0\x0d\x06"))
    assert images(nogpu, fatbin)[0]["kind"] == "tile"
    message = nogpu("prune", "--precompile", "-arch=sm_90", fatbin, "-o", "out", status=2).stderr
    assert "version 13.6" in message and "newer tileiras" in message and not (nogpu.folder / "out").exists()
