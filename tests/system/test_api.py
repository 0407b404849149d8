"""The API on other machines than the default one, and what nogpu promises where a GPU promises nothing."""

from collections.abc import Callable
from pathlib import Path

import pytest
from conftest import Nogpu, Result

ROOT = Path(__file__).resolve().parents[2]
RunCase = Callable[..., Result]


@pytest.fixture(scope="module")
def case(module_nogpu: Nogpu) -> RunCase:
    """Runs one case of api_cases.cu, with options of `nogpu run` and environment variables."""
    flags = ["-arch=compute_75", "-std=c++20", "-lcuda", "--default-stream=per-thread"]
    program = module_nogpu.build(ROOT / "tests/system/api_cases.cu", *flags)
    return lambda name, *options, **env: module_nogpu.run(*options, program, name, env=env)


@pytest.mark.parametrize(
    "name",
    [
        "badHandles",
        "memoryStaysFlat",
        "freshMemoryIsNotZero",
        "libraryWorkIsReplayed",
        "streamZeroIsPerThread",
    ],
)
def test_self_checking(case: RunCase, name: str) -> None:
    assert "1 passed" in case(name).stdout


@pytest.mark.parametrize(
    ("gpu", "line"),
    [
        ("t4", "Tesla T4; 7.5; 40 SMs; 1024 threads; 64 KiB"),
        ("a100", "NVIDIA A100-SXM4-80GB; 8.0; 108 SMs; 2048 threads; 163 KiB"),
        ("rtx4090", "NVIDIA GeForce RTX 4090; 8.9; 128 SMs; 1536 threads; 99 KiB"),
        ("h100", "NVIDIA H100 80GB HBM3; 9.0; 132 SMs; 2048 threads; 227 KiB"),
        ("b200", "NVIDIA B200; 10.0; 148 SMs; 2048 threads; 227 KiB"),
        ("rtx5090", "NVIDIA GeForce RTX 5090; 12.0; 170 SMs; 1536 threads; 99 KiB"),
        ("rubin", "NVIDIA VR NVL72; 10.7; 212 SMs; 1024 threads; 227 KiB"),
    ],
)
def test_profiles(case: RunCase, gpu: str, line: str) -> None:
    assert case(
        "describeDevices", "--gpu", gpu, "--driver", "615" if gpu == "rubin" else "580"
    ).stdout.startswith(line)


def test_visible_devices(case: RunCase) -> None:
    def listed(**env: str) -> list[str]:
        return case("describeDevices", "--gpus", "4", **env).stdout.splitlines()[:-1]

    every = listed()
    assert len(set(every)) == 4
    assert listed(CUDA_VISIBLE_DEVICES="2,0") == [every[2], every[0]]
    assert listed(CUDA_VISIBLE_DEVICES="1,7,2") == [every[1]]
    assert listed(CUDA_VISIBLE_DEVICES="") == ["error 100"]


def test_peer_memory_needs_access(case: RunCase) -> None:
    assert "peer access is not enabled" in case("peers", "--gpus", "2").stderr


def test_launch_blocking(case: RunCase) -> None:
    assert "1 passed" in case("launchBlocking", CUDA_LAUNCH_BLOCKING="1").stdout


@pytest.mark.parametrize(("driver", "error"), [("620", 0), ("615", 900)])
def test_batches_are_captured_from_driver_620(case: RunCase, driver: str, error: int) -> None:
    assert f"batch {error}\n" in case("captureBatch", "--driver", driver).stdout


def test_unsupported_calls_name_themselves_once(case: RunCase) -> None:
    assert case("unsupported").stderr.splitlines() == [
        "nogpu: cudaDestroyExternalMemory is not supported",
        "nogpu: cuCheckpointProcessUnlock is not supported",
    ]


def test_a_graph_does_not_write_to_freed_memory(case: RunCase) -> None:
    assert "allocation that was freed" in case("aGraphRefusesFreedMemory").stderr


def test_a_wait_flushes_printf(case: RunCase) -> None:
    assert case("printfIsFlushedByAWait").stdout.startswith("from the device\nfrom the host\n")


def test_dependent_launches_are_serial_before_hopper(nogpu: Nogpu) -> None:
    program = nogpu.path.parents[1] / "tests/conformance/dependent_launch"
    assert "4 passed" in nogpu.run("--gpu", "a100", program).stdout


def test_deferred_count_example(nogpu: Nogpu) -> None:
    assert nogpu.run(ROOT / "examples/deferred_count.cu").stdout.splitlines() == [
        "length 10: 5 selected, sum 15",
        "length 0: 0 selected, sum 0",
        "length 2000: 1000 selected, sum 500500",
        "length 4096: overflow, 2048 selected and room for 1000",
        "length 1: 1 selected, sum 1",
    ]
