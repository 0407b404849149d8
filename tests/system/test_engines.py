"""What the engines say and choose: faults, stalls, seeds, statistics, and the vector code itself."""

import re
from pathlib import Path

import pytest
from conftest import BUILD

SOURCE = Path(__file__).with_name("engine_cases.cu")


@pytest.fixture(scope="module")
def run_case(module_nogpu):
    program = module_nogpu.build(SOURCE)

    def run(name, *options, env=None):
        result = module_nogpu.run(*options, program, name, env=env or {})
        status, *data = map(int, result.stdout.split())
        return status, data, result.stderr

    return run


def line_of(text):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


@pytest.mark.parametrize(
    ("name", "code", "kernel", "place", "source"),
    [
        ("host", 700, "contiguous", "block (0,0,0), thread (0,0,0)", "void contiguous"),
        ("null", 700, "contiguous", "block (0,0,0), thread (0,0,0)", "void contiguous"),
        ("far", 700, "contiguous", "block (0,0,0), thread (0,0,0)", "void contiguous"),
        ("misaligned", 716, "contiguous", "block (0,0,0), thread (0,0,0)", "void contiguous"),
        ("indexed", 700, "indexed", "block (1,0,0), thread (37,0,0)", "void indexed"),
        ("lane", 700, "oneWildLane", "block (0,0,0), thread (37,0,0)", "void oneWildLane"),
        ("rows", 700, "rowsOfATile", "block (0,0,0), thread (0,1,0)", "void rowsOfATile"),
        ("shared", 700, "pastShared", "block (0,0,0), thread (37,0,0)", "table[threadIdx.x + shift]"),
        ("atomic", 700, "wildAtomic", "block (0,0,0), thread (37,0,0)", None),
    ],
)
def test_a_bad_address_names_its_thread(run_case, engine, name, code, kernel, place, source):
    status, _, message = run_case(name, "--engine", engine)
    assert status == code
    assert f"error {code} in kernel {kernel}" in message
    assert place in message
    assert source is None or f"engine_cases.cu:{line_of(source)}" in message


def test_a_grid_barrier_beyond_the_residency_limit_is_reported(run_case, engine):
    status, _, message = run_case("stall", "--engine", engine)
    assert status == 702
    assert "kernel gridBarrier is stalled" in message
    assert "the residency limit on h100 is 264 blocks" in message


def test_threads_that_wait_for_each_other_are_reported(run_case, engine):
    status, _, message = run_case("mismatch", "--engine", engine)
    assert status == 702
    assert "waits for barrier 0" in message
    assert "waits for the lanes of mask 0xffffffff" in message


def test_timeout(run_case, engine):
    status, _, message = run_case("endless", "--engine", engine, "--timeout", "0.3")
    assert status == 702
    assert "timeout" in message


def test_a_seed_varies_the_order_and_replays_it(run_case, engine):
    def order(seed, threads):
        status, data, _ = run_case("tickets", "--engine", engine, "--seed", seed, "--threads", threads)
        assert status == 0
        assert sorted(data[1:]) == list(range(768))
        return data[1:]

    first = order("1", "1")
    assert first == order("1", "4")
    assert first != order("2", "1")
    blocks = [thread // 64 for thread in first]
    assert blocks != sorted(blocks)
    lanes = [thread for thread in first if thread < 32]
    assert (lanes != sorted(lanes)) == (engine == "exact")


def test_stats_name_the_engine_and_why_it_declined(run_case):
    status, data, message = run_case("recursive", "--engine", "vector", "--stats")
    assert (status, data[:12]) == (0, [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89])
    assert re.search(r"stats: recursive: exact, 1 launch.*declined: it is recursive", message)


def test_a_launch_moves_to_vector_code_and_the_next_run_starts_there(run_case, tmp_path):
    cache = {"NOGPU_CACHE_DIR": str(tmp_path)}
    _, expected, _ = run_case("slow", "--engine", "exact")
    _, data, message = run_case("slow", "--stats", "--threads", "1", env=cache)
    assert data == expected
    assert "exact, 1 launch" in message
    run_case("slow", "--engine", "vector", env=cache)
    _, data, message = run_case("slow", "--stats", env=cache)
    assert data == expected
    assert re.search(r"stats: slow: vector, 1 launch[^;]*; width \d+; 0 ms compiling", message)


@pytest.mark.parametrize("processor", ["x86-64-v2", "x86-64-v3"])
def test_narrower_processors_give_the_same_results(nogpu, processor):
    settings = {"NOGPU_CPU": processor, "NOGPU_ENGINE": "vector", "DIFFERENTIAL_SEEDS": "500:40"}
    for program in ["differential", "progress"]:
        nogpu.run(BUILD / "tests" / "conformance" / program, env=settings)


def test_the_scheduler_needs_no_second_worker(nogpu, engine):
    nogpu.run("--engine", engine, "--threads", "1", BUILD / "tests" / "conformance" / "progress")


PATTERNS = """
extern "C" {
__global__ void bounded(float* o, const float* a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) o[i] = a[i + 1];
}
__global__ void wideIndex(float* o, const float* a, int n) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  o[i + n] = a[i];
}
__global__ void gridStride(float* o, const float* a, int n) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) o[i] = a[i];
}
__global__ void quads(float4* o, const float4* a, int n) {
  float4 v = a[n + threadIdx.x];
  o[threadIdx.x] = make_float4(v.w, v.x + v.y, v.z, 0);
}
__global__ void warpPerRow(float* o, const float* a, int n) {
  float sum = 0;
  for (int j = threadIdx.x % 32; j < n; j += 32) sum += a[threadIdx.x / 32 * n + j];
  o[threadIdx.x] = __shfl_xor_sync(~0U, sum, 1);
}
__global__ void tile(float* o, const float* a, int n) {
  __shared__ float s[16][16];
  s[threadIdx.y][threadIdx.x] = a[(blockIdx.y * 16 + threadIdx.y) * n + threadIdx.x];
  __syncthreads();
  o[threadIdx.y * n + threadIdx.x] = s[15 - threadIdx.y][threadIdx.x];
}
__global__ void lookUp(float* o, const float* a, int n) { o[threadIdx.x] = a[int(o[threadIdx.x])]; }
}
int main() {
  float *o, *a;
  cudaMalloc(&o, 1 << 16);
  cudaMalloc(&a, 1 << 16);
  cudaMemset(o, 0, 1 << 16);
  lookUp<<<1, 128>>>(o, a, 0);
  for (auto kernel : {bounded, wideIndex, gridStride, warpPerRow}) kernel<<<2, 128>>>(o, a, 100);
  quads<<<1, 128>>>((float4*)o, (float4*)a, 3);
  tile<<<1, dim3(16, 16)>>>(o, a, 100);
  return cudaDeviceSynchronize();
}
"""


def test_common_addresses_compile_to_plain_vector_accesses(nogpu):
    settings = {"NOGPU_DUMP_IR": str(nogpu.folder), "NOGPU_CPU": "x86-64-v3"}
    nogpu.run("--engine", "vector", nogpu.build("#include <initializer_list>" + PATTERNS), env=settings)

    def code(kernel):
        return (nogpu.folder / f"{kernel}.vector.optimized.ll").read_text()

    assert "masked.gather" in code("lookUp")
    for kernel in ["bounded", "wideIndex", "gridStride", "quads", "warpPerRow", "tile"]:
        assert not re.search("masked.(gather|scatter)", code(kernel)), kernel
        assert re.search(r"load <\d+ x (float|i32)>, ptr", code(kernel)), kernel
