"""nvidia-smi and NVML: the chosen machine, and the memory that other processes hold."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from conftest import Nogpu

# Holds 100 MiB until a line arrives, and then a bare context. Its forked child outlives it.
HOLDER = """
import ctypes, os, sys
cuda, context, memory = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(100 << 20)) == 0
print(flush=True)
input()
assert cuda.cuMemFree_v2(memory) == 0
if os.fork() == 0:
    print(flush=True)
sys.stdin.read()
"""

NVML_PROGRAM = r"""
#include <cuda.h>
#include <nvml.h>
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(void) {
  unsigned count = 0;
  nvmlDevice_t gpu, same;
  assert(nvmlDeviceGetCount(&count) == NVML_ERROR_UNINITIALIZED);
  assert(nvmlInit() == NVML_SUCCESS && nvmlInit() == NVML_SUCCESS && nvmlShutdown() == NVML_SUCCESS);
  assert(nvmlDeviceGetCount(&count) == NVML_SUCCESS && count == 2);
  assert(nvmlDeviceGetHandleByIndex(2, &gpu) == NVML_ERROR_INVALID_ARGUMENT);
  assert(nvmlDeviceGetHandleByIndex(1, &gpu) == NVML_SUCCESS);

  char text[96], name[96];
  assert(cuInit(0) == 0 && cuDeviceGetPCIBusId(text, sizeof text, 0) == 0);
  assert(cuDeviceGetName(name, sizeof name, 0) == 0);
  assert(nvmlDeviceGetHandleByPciBusId(text, &same) == NVML_SUCCESS && same == gpu);
  assert(nvmlDeviceGetName(gpu, text, sizeof text) == NVML_SUCCESS && strcmp(text, name) == 0);
  assert(nvmlDeviceGetName(gpu, text, 4) == NVML_ERROR_INSUFFICIENT_SIZE);
  assert(nvmlDeviceGetName(NULL, text, sizeof text) == NVML_ERROR_INVALID_ARGUMENT);
  assert(nvmlDeviceGetName((nvmlDevice_t)text, text, sizeof text) == NVML_ERROR_INVALID_ARGUMENT);
  assert(nvmlDeviceGetUUID(gpu, text, sizeof text) == NVML_SUCCESS);
  assert(nvmlDeviceGetHandleByUUID(text, &same) == NVML_SUCCESS && same == gpu);
  assert(nvmlDeviceGetHandleByUUID(text + strlen("GPU-"), &same) == NVML_SUCCESS && same == gpu);
  assert(nvmlDeviceGetHandleByUUID("GPU-0", &same) == NVML_ERROR_NOT_FOUND);

  nvmlDevice_t near[2];
  assert(nvmlSystemGetTopologyGpuSet(0, &count, near) == NVML_SUCCESS && count == 2 && near[1] == gpu);
  assert(nvmlDeviceGetTopologyNearestGpus(gpu, NVML_TOPOLOGY_SYSTEM, &count, near) == NVML_SUCCESS);
  assert(count == 1 && near[0] != gpu);

  CUcontext context;
  CUdeviceptr memory;
  size_t free, total;
  assert(cuDevicePrimaryCtxRetain(&context, 0) == 0 && cuCtxSetCurrent(context) == 0);
  assert(cuMemAlloc(&memory, 64 << 20) == 0 && cuMemGetInfo(&free, &total) == 0);
  nvmlMemory_v2_t use = {0};
  assert(nvmlDeviceGetMemoryInfo_v2(gpu, &use) == NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
  use.version = nvmlMemory_v2;
  assert(nvmlDeviceGetMemoryInfo_v2(gpu, &use) == NVML_SUCCESS);
  assert(use.total == total && use.used == 64 << 20 && use.free == total - use.used);

  nvmlProcessInfo_t process;
  count = 0;
  assert(nvmlDeviceGetComputeRunningProcesses(gpu, &count, NULL) == NVML_ERROR_INSUFFICIENT_SIZE);
  assert(count == 1);
  assert(nvmlDeviceGetComputeRunningProcesses(gpu, &count, &process) == NVML_SUCCESS);
  assert(process.pid == (unsigned)getpid() && process.usedGpuMemory == 64 << 20);
  assert(cuDevicePrimaryCtxRelease(0) == 0);
  assert(nvmlDeviceGetComputeRunningProcesses(gpu, &count, &process) == NVML_SUCCESS && count == 0);

  assert(nvmlDeviceGetPowerUsage(gpu, &count) == NVML_ERROR_NOT_SUPPORTED);
  assert(nvmlDeviceGetPowerUsage(gpu, &count) == NVML_ERROR_NOT_SUPPORTED);
  assert(nvmlShutdown() == NVML_SUCCESS && nvmlShutdown() == NVML_ERROR_UNINITIALIZED);
}
"""


@pytest.fixture(autouse=True)
def own_ledger(nogpu: Nogpu) -> None:
    nogpu.environment |= {"NOGPU_LEDGER_DIR": str(nogpu.folder / "ledger"), "NOGPU_GPUS": "2"}


def smi(nogpu: Nogpu, *arguments: str) -> list[str]:
    return nogpu.run("nvidia-smi", *arguments).stdout.splitlines()


def used(nogpu: Nogpu) -> list[str]:
    return smi(nogpu, "--query-gpu=memory.used", "--format=csv,noheader,nounits")


def processes(nogpu: Nogpu) -> list[str]:
    return smi(nogpu, "--query-compute-apps=pid,used_memory", "--format=csv,noheader")


@contextmanager
def holder(nogpu: Nogpu, visible: str) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        [nogpu.path, "run", sys.executable, "-c", HOLDER],
        env=nogpu.environment | {"CUDA_VISIBLE_DEVICES": visible},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as process:
        assert process.stdout is not None and process.stdout.readline() == b"\n"
        yield process


def test_queries_describe_the_chosen_machine(nogpu: Nogpu) -> None:
    nogpu.environment |= {"NOGPU_GPU": "t4", "NOGPU_DRIVER": "580"}
    assert smi(
        nogpu, "--query-gpu=index,gpu_name,compute_cap,driver_version,memory.used,power.draw", "--format=csv"
    ) == [
        "index, name, compute_cap, driver_version, memory.used [MiB], power.draw [W]",
        "0, Tesla T4, 7.5, 580.65.06, 0 MiB, [N/A]",
        "1, Tesla T4, 7.5, 580.65.06, 0 MiB, [N/A]",
    ]
    uuid, bus = smi(nogpu, "-i", "1", "--query-gpu=uuid,pci.bus_id", "--format=csv,noheader")[0].split(", ")
    assert (
        smi(nogpu, "-L")[1:]
        == smi(nogpu, "-L", "-i", uuid)
        == smi(nogpu, "-L", "-i", bus)
        == [f"GPU 1: Tesla T4 (UUID: {uuid})"]
    )
    table = smi(nogpu)
    assert "Driver Version: 580.65.06" in table[2] and "CUDA Version: 13.0" in table[2]
    assert {len(line) for line in table if line.startswith(("+", "|"))} == {91}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--query-gpu=colour"], 2, "no field 'colour'"),
        (["--query-gpu=name", "--format=xml"], 2, "--format takes csv"),
        (["--gpu-reset"], 2, "--gpu-reset"),
        (["-i", "2"], 6, "No devices were found"),
    ],
)
def test_bad_requests(nogpu: Nogpu, arguments: list[str], status: int, message: str) -> None:
    result = nogpu.run("nvidia-smi", *arguments, status=status)
    assert message in result.stdout + result.stderr


def test_memory_of_other_processes_comes_and_goes(nogpu: Nogpu) -> None:
    with holder(nogpu, "1") as first, holder(nogpu, "1,0") as second:
        assert used(nogpu) == ["0", "200"]
        assert sorted(processes(nogpu)) == sorted(f"{each.pid}, 100 MiB" for each in (first, second))
        assert any(f" {first.pid} " in line and " 100MiB" in line for line in smi(nogpu))
        assert nogpu.run("--gpu", "t4", "nvidia-smi", "--query-compute-apps=pid").stdout == "pid\n"

        second.kill()
        second.wait()
        assert used(nogpu) == ["0", "100"]
        assert first.stdin is not None and first.stdout is not None
        first.stdin.write(b"\n")
        first.stdout.readline()
        assert processes(nogpu) == [f"{first.pid}, 0 MiB"]
        first.kill()
        first.wait()
        assert processes(nogpu) == []
    assert list((nogpu.folder / "ledger").iterdir()) == []


def test_program_runs_without_a_ledger(nogpu: Nogpu) -> None:
    nogpu.write("ledger", "not a folder")
    result = nogpu("run", sys.executable, "-c", HOLDER, stdin="\n")
    assert result.stderr.count("NOGPU_LEDGER_DIR") == 1
    assert "is not a folder" in nogpu.run("nvidia-smi", status=2).stderr


def test_nvml_agrees_with_the_driver(nogpu: Nogpu) -> None:
    program = nogpu.build(
        nogpu.write("nvml.c", NVML_PROGRAM), "-lnvidia-ml", "-lcuda", "-Wno-deprecated-gpu-targets"
    )
    result = nogpu.run(program, env={"CUDA_VISIBLE_DEVICES": "1"})
    assert result.stderr == "nogpu: nvmlDeviceGetPowerUsage is not supported\n"
