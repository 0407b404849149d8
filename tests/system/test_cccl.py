"""CCCL 3.5 on several GPUs, thread counts and seeds."""

import re
from pathlib import Path

import pytest
from conftest import BUILD, Nogpu

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples" / "cccl"
ARCHITECTURES = {"a100": 80, "h100": 90, "rubin": 107}
SMALL_SIZES = {"SKIP_LARGE_SIZES": "1"}

on_each_gpu = pytest.mark.parametrize("gpu", ARCHITECTURES)

# Each function breaks one rule. One compilation reports them all.
REFUSED_CALLS = """
#include <cub/device/device_batched_topk.cuh>
#include <cub/device/device_scan.cuh>
#include <cuda/execution>
using namespace cuda::execution;
using cuda::args::constant;
cudaError_t defaultRequirements(int** in, int** out) {
  return cub::DeviceBatchedTopK::MaxKeys(in, out, constant<256>{}, 4, 1);
}
cudaError_t oversizedSegment(float** in, float** out) {
  cuda::std::execution::env anyOrder{
      require(determinism::not_guaranteed, tie_break::unspecified, output_ordering::unsorted)};
  return cub::DeviceBatchedTopK::MaxKeys(in, out, constant<128000>{}, 4, 1, anyOrder);
}
cudaError_t sameFloatsOnEveryGpu(float* in, float* out) {
  return cub::DeviceScan::ExclusiveSum(in, out, 1, require(determinism::gpu_to_gpu));
}
"""


@pytest.fixture(scope="module")
def features(module_nogpu: Nogpu) -> Path:
    targets = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in ARCHITECTURES.values()]
    return module_nogpu.build(HERE / "cccl" / "features.cu", "-std=c++20", "-O1", *targets, name="features")


def digest(nogpu: Nogpu, program: Path, case: str, *options: str) -> str:
    found = re.search(r"^digest (\w+)$", nogpu.run(*options, program, case).stdout, re.MULTILINE)
    assert found
    return found[1]


@on_each_gpu
def test_features(module_nogpu: Nogpu, features: Path, gpu: str, engine: str) -> None:
    sizes = {} if gpu == "h100" else SMALL_SIZES
    module_nogpu.run("--gpu", gpu, "--engine", engine, features, env=sizes)


@on_each_gpu
def test_deterministic_scan_ignores_the_schedule(module_nogpu: Nogpu, features: Path, gpu: str) -> None:
    schedules = [
        "--engine exact --threads 3",
        "--engine vector --threads 1",
        "--engine vector --threads 2",
        "--engine vector --threads 7",
        "--seed 1",
        "--seed 2 --threads 1",
    ]
    digests = {
        schedule: digest(module_nogpu, features, "scanRepeatsItsBits", "--gpu", gpu, *schedule.split())
        for schedule in schedules
    }
    assert len(set(digests.values())) == 1, digests


def test_order_dependent_sum_follows_the_seed(module_nogpu: Nogpu, features: Path) -> None:
    def sums(seed: int, threads: int) -> str:
        return digest(module_nogpu, features, "sumInArrivalOrder", f"--seed={seed}", f"--threads={threads}")

    by_seed = {seed: sums(seed, 2) for seed in range(1, 5)}
    assert len(set(by_seed.values())) == len(by_seed)
    for threads in (1, 2, 2, 5):
        assert sums(1, threads) == by_seed[1]


def test_unsupported_requests_do_not_compile(nogpu: Nogpu) -> None:
    source = nogpu.write("refused.cu", REFUSED_CALLS)
    errors = nogpu("nvcc", "-arch=sm_90", "-ptx", source, status=None)
    assert errors.returncode != 0
    for reason in [
        "only implements non-deterministic, unsorted output",
        "only segments small enough to be processed by a single thread block",
        "gpu_to_gpu deterministic scan requires integral types",
    ]:
        assert reason in errors.stderr


@pytest.mark.parametrize("example", sorted(path.name for path in EXAMPLES.glob("*.cu")))
def test_example(nogpu: Nogpu, example: str) -> None:
    # One build serves every GPU, through its PTX.
    program = nogpu.build(EXAMPLES / example, "-arch=sm_80")
    for gpu in ARCHITECTURES:
        assert nogpu.run("--gpu", gpu, program).stdout.endswith("The host agrees.\n")


# Blocks of these programs wait for one another, so one worker must take turns among them.
@pytest.mark.parametrize("name", ["cub_core", "cooperative_groups", "libcudacxx_sync"])
def test_one_worker_is_enough(nogpu: Nogpu, name: str, engine: str) -> None:
    compiled_already = {"NOGPU_CACHE_DIR": str(BUILD / "test-cache")}
    program = BUILD / "tests" / "conformance" / name
    nogpu.run("--threads", "1", "--engine", engine, program, env=SMALL_SIZES | compiled_already)
