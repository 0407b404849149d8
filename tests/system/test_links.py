"""What `--link` changes: the topology that the driver and nvidia-smi report, and what kernels may do."""

from pathlib import Path

import pytest
from conftest import Nogpu

PEERS = r"""
#include <cuda.h>
#include <stdio.h>

int main(void) {
  int count, access, atomics, multicast, peers = 0;
  CUresult result = cuInit(0);
  CUcontext own, peer;
  cuDeviceGetCount(&count);
  cuDeviceCanAccessPeer(&access, 0, 1);
  cuDeviceGetP2PAttribute(&atomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, 0, 1);
  cuDeviceGetAttribute(&multicast, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, 0);
  cuDevicePrimaryCtxRetain(&own, 0);
  cuCtxSetCurrent(own);
  for (int device = 1; device < count && result == CUDA_SUCCESS; ++device) {
    cuDevicePrimaryCtxRetain(&peer, device);
    result = cuCtxEnablePeerAccess(peer, 0);
    peers += result == CUDA_SUCCESS;
  }
  printf("access %d atomics %d multicast %d peers %d error %d\n", access, atomics, multicast, peers, result);
}
"""


@pytest.fixture(scope="module")
def peers(module_nogpu: Nogpu) -> Nogpu:
    module_nogpu("nvcc", module_nogpu.write("peers.c", PEERS), "-lcuda", "-o", "peers")
    return module_nogpu


@pytest.mark.parametrize(
    ("machine", "expected", "message"),
    [
        ("--gpus 72", "access 1 atomics 1 multicast 1 peers 71 error 0", ""),
        ("--gpus 4 --link nvlink", "access 1 atomics 1 multicast 0 peers 3 error 0", ""),
        ("--gpus 2 --link pcie", "access 1 atomics 0 multicast 0 peers 1 error 0", ""),
        ("--gpus 10 --link pcie", "access 1 atomics 0 multicast 0 peers 8 error 711", "at most 8 peers"),
        ("--gpu a100 --gpus 2", "access 1 atomics 1 multicast 0 peers 1 error 0", ""),
        ("--gpu t4 --gpus 10", "access 1 atomics 0 multicast 0 peers 9 error 0", ""),
        ("--gpu rtx4090 --gpus 2", "access 0 atomics 0 multicast 0 peers 0 error 217", "has no peer access"),
    ],
)
def test_the_driver_follows_the_link(peers: Nogpu, machine: str, expected: str, message: str) -> None:
    result = peers.run(*machine.split(), "./peers")
    assert result.stdout.strip() == expected
    assert message in result.stderr if message else not result.stderr


@pytest.fixture(scope="module")
def cases(module_nogpu: Nogpu) -> Path:
    return module_nogpu.build(Path(__file__).with_name("peer_cases.cu"), "-arch=sm_75", "-lineinfo")


@pytest.mark.parametrize(
    ("name", "machine", "message"),
    [
        ("copies", "--gpus 72", ""),
        ("copies", "--gpu rtx4090 --gpus 4", ""),
        ("loads", "--gpus 72", ""),
        ("loads", "--gpus 9 --link pcie", ""),
        ("atomics", "--gpus 72 --threads 1", ""),
        ("atomics", "--gpus 4 --link nvlink", ""),
        ("atomics", "--gpus 2 --link pcie", "device 1 used an atomic on the memory of device 0"),
        ("withoutAccess", "--gpus 3", "memory of device 0, to which peer access is not enabled"),
    ],
)
def test_peers(module_nogpu: Nogpu, cases: Path, engine: str, name: str, machine: str, message: str) -> None:
    result = module_nogpu.run("--engine", engine, *machine.split(), cases, name)
    assert "1 passed" in result.stdout
    assert result.stderr.count(message) == 1 if message else not result.stderr


@pytest.mark.parametrize(
    ("link", "cell", "atomics"), [("pcie", "NODE", "NS"), ("nvlink", "NV6", "OK"), ("nvswitch", "NV18", "OK")]
)
def test_nvidia_smi_shows_the_link(nogpu: Nogpu, link: str, cell: str, atomics: str) -> None:
    def second_row(*options: str) -> list[str]:
        output = nogpu.run("--gpus", "4", "--link", link, "nvidia-smi", "topo", *options).stdout
        return output.splitlines()[2].split()[:5]

    assert second_row("-m") == ["GPU1", cell, "X", cell, cell]
    assert second_row("-p2p", "a") == ["GPU1", atomics, "X", atomics, atomics]


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ("--link wifi", "choose one of: pcie, nvlink, nvswitch"),
        ("--gpu t4 --link nvswitch", "the Tesla T4 has no NVLink"),
        ("--gpus 20 --link nvlink", "too few to join 20 GPUs directly"),
    ],
)
def test_impossible_machines_are_refused(nogpu: Nogpu, machine: str, message: str) -> None:
    assert message in nogpu.run(*machine.split(), "true", status=2).stderr
