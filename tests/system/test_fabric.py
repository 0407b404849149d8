"""Logical endpoints and fabric.*."""

from collections.abc import Callable
from pathlib import Path

import pytest
from conftest import Nogpu, Result

RunCase = Callable[..., Result]


@pytest.fixture(scope="module")
def case(module_nogpu: Nogpu) -> RunCase:
    """Runs one case of fabric_cases.cu, by default on three B200s."""
    flags = ["-gencode=arch=compute_100f,code=compute_100f", "-std=c++20", "-lineinfo", "-lcuda"]
    program = module_nogpu.build(Path(__file__).with_name("fabric_cases.cu"), *flags)

    def run(name: str, options: str = "", status: int | None = 0) -> Result:
        arguments = ("--gpu", "b200", "--gpus", "3", *options.split(), program, name)
        result = module_nogpu.run(*arguments, status=status)
        assert "1 passed" in result.stdout
        return result

    return run


@pytest.mark.parametrize(
    "options",
    ["--engine exact", "--engine vector", "--engine exact --seed 1", "--engine vector --seed 2", "--check"],
)
@pytest.mark.parametrize(
    "name", ["copies", "reductions", "atomics", "tickets", "ring", "groups", "rebinding"]
)
def test_results(case: RunCase, name: str, options: str) -> None:
    assert case(name, options).stderr == ""


def test_a_ring_needs_only_one_worker(case: RunCase) -> None:
    assert case("ring", "--gpu rubin --threads 1 --seed 3").stderr == ""


def test_check_sees_the_remote_write(case: RunCase) -> None:
    assert "kernels on two GPUs touch the same bytes" in case("ringWithoutWait", "--check", None).stderr


def test_bad_calls_say_why(case: RunCase) -> None:
    messages = case("badCalls").stderr
    for reason in ["is not reserved", "must be destroyed", "has not found", "is not the owner", "IMEX"]:
        assert reason in messages


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--link nvlink", "a multicast logical endpoint needs NVSwitch"),
        ("--link pcie", "a logical endpoint needs NVLink (--link nvlink)"),
        ("--gpu h100", "a logical endpoint needs a GPU of sm_100 or later"),
        ("--gpu rtx5090", "has no NVLink"),
    ],
)
def test_the_missing_piece_is_named(case: RunCase, options: str, reason: str) -> None:
    assert reason in case("support", options).stderr


def test_an_older_driver_has_no_endpoints(case: RunCase) -> None:
    assert "13.3" in case("oldDriver", "--driver 595").stderr


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("noEndpoint", "names no logical endpoint"),
        ("notQueried", "cuLogicalEndpointQuery has not found"),
        ("unbound", "GPU 1 has no memory bound at offset 0x0 of the logical endpoint"),
        ("pastTheEnd", "no memory bound at offset 0x400000"),
        ("notUnicast", "needs a unicast one"),
        ("notMulticast", "needs a multicast one"),
        ("notInTeam", "device 0 is not in the team"),
        ("notCounted", "without CU_LOGICAL_ENDPOINT_FLAG_COUNTED_OPS"),
        ("misaligned", "not aligned to 16 bytes"),
        ("misalignedCounter", "not aligned to 256 bytes"),
        ("counterInData", "among the bytes that it counts"),
        ("oddSize", "a multiple of 16 bytes, not 24"),
        ("lanesDiffer", "all 32 lanes, with the same operands"),
        ("halfWarp", "all 32 lanes"),
        ("oldLayout", ".layout::v1"),
        ("noSubmit", "no fabric.submit has covered"),
        ("putNotSubmitted", "no fabric.submit has covered"),
    ],
)
def test_faults(case: RunCase, engine: str, name: str, reason: str) -> None:
    message = case(name, f"--engine {engine}").stderr
    assert reason in message
    assert "fabric_cases.cu:" in message


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("noSubmit", "the mbarrier's phase awaits only fabric operations that no fabric.submit has covered"),
        ("noWait", "no wait at its mbarrier has covered"),
        ("shortWait", "was changed before"),
        ("noCommit", "was changed before"),
    ],
)
def test_faults_under_a_seed(case: RunCase, engine: str, name: str, reason: str) -> None:
    assert reason in case(name, f"--engine {engine} --seed 1").stderr
