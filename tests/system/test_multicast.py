"""Multicast objects, multimem.* and the example that fuses a product with an all-reduce."""

from collections.abc import Callable
from pathlib import Path

import pytest
from conftest import Nogpu, Result

ROOT = Path(__file__).resolve().parents[2]
RunCase = Callable[..., Result]


@pytest.fixture(scope="module")
def case(module_nogpu: Nogpu) -> RunCase:
    """Runs one case of multicast_cases.cu, by default on three B200s."""
    flags = ["-gencode=arch=compute_100f,code=compute_100f", "-std=c++20", "-lineinfo", "-lcuda"]
    program = module_nogpu.build(ROOT / "tests/system/multicast_cases.cu", *flags)

    def run(name: str, options: str = "") -> Result:
        result = module_nogpu.run("--gpu", "b200", "--gpus", "3", *options.split(), program, name)
        assert "1 passed" in result.stdout
        return result

    return run


@pytest.fixture(scope="module")
def example(module_nogpu: Nogpu) -> Path:
    source = ROOT / "examples/gemm_all_reduce/gemm_all_reduce.cu"
    return module_nogpu.build(source, "-arch=sm_90", "-O2", "-lcuda", name="example")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("loads", ""),
        ("writes", ""),
        ("allGpusMeet", "--gpus 72 --threads 1"),
        ("offsetsAndPools", "--gpu rubin"),
    ],
)
def test_results(case: RunCase, engine: str, name: str, options: str) -> None:
    assert case(name, f"--engine {engine} {options}").stderr == ""


def test_a_team_of_two_processes(case: RunCase, engine: str) -> None:
    refusal = "nogpu: a multicast object that can be exported takes only memory that can be"
    assert case("betweenProcesses", f"--engine {engine}").stderr.splitlines() == [refusal] * 2


def test_bad_calls_say_why(case: RunCase) -> None:
    messages = case("badCalls").stderr
    for reason in ["team is full", "bound at offset 0x0", "cannot use a multicast", "a GPU would hang"]:
        assert reason in messages


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--link nvlink", "multicast needs NVSwitch (--link nvswitch), and these GPUs are joined by NVLink"),
        ("--gpu a100", "multicast needs a GPU of sm_90 or later"),
        ("--gpu rtx5090", "has no NVLink"),
    ],
)
def test_the_missing_piece_is_named(case: RunCase, options: str, reason: str) -> None:
    assert reason in case("unsupported", options).stderr


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("ordinaryLoad", "a multicast address, which only multimem operations may use"),
        ("ordinaryAddress", "needs a multicast address"),
        ("misaligned", "not aligned to 16 bytes"),
        ("unbound", "GPU 1 has no memory bound at offset 0x0"),
        ("noAccess", "cuMemSetAccess has not let this device write"),
        ("unmapped", "needs a multicast address"),
    ],
)
def test_faults(case: RunCase, engine: str, name: str, reason: str) -> None:
    message = case(name, f"--engine {engine}").stderr
    assert reason in message
    assert "multicast_cases.cu:" in message


@pytest.mark.parametrize("options", ["--gpus 2", "--gpus 4", "--gpus 8", "--gpus 8 --threads 1"])
def test_fused_example(module_nogpu: Nogpu, example: Path, options: str) -> None:
    rows = [line.split() for line in module_nogpu.run(*options.split(), example).stdout.splitlines()[2:]]
    assert [(row[0], row[1], row[-1]) for row in rows] == [
        (form, slow, "right") for form in ("unfused", "fused") for slow in ("none", "one")
    ]
