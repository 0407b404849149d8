"""Mistakes with asynchronous copies show: a missing wait under --seed, and the others as faults."""

from pathlib import Path

import pytest
from conftest import Nogpu


@pytest.fixture(scope="module")
def program(module_nogpu: Nogpu) -> Path:
    source = Path(__file__).with_name("async_mistakes.cu")
    return module_nogpu.build(source, "-arch=sm_90", "-std=c++20", "-lineinfo", "-lcuda")


@pytest.mark.parametrize(
    "mistake", ["noWait", "shortWait", "wrongParity", "tooFewBytes", "sourceReused", "onlyReadAwaited"]
)
def test_a_missing_wait_shows_under_a_seed(
    module_nogpu: Nogpu, program: Path, engine: str, mistake: str
) -> None:
    command = ("--engine", engine, "--seed", "7", program, mistake)
    assert module_nogpu.run(*command).stdout == "stale\n"
    twin = module_nogpu.run(*command, "right")
    assert (twin.stdout, twin.stderr) == ("right\n", "")


@pytest.mark.parametrize(
    ("mistake", "code", "cause"),
    [
        ("misaligned", 716, "is not aligned to 16 bytes"),
        ("oddSize", 715, "a multiple of 16 bytes, not 24"),
        ("pastShared", 700, "outside the block's shared memory"),
        ("badSource", 700, "the copy's source, 16 bytes at"),
        ("noBarrier", 719, "the mbarrier is not initialised"),
        ("extraArrival", 719, "whose phase awaits only 0"),
        ("zeroCount", 719, "from 1 to 1048575 arrivals, not 0"),
        ("tooManyBytes", 719, "transaction count would be 1048576"),
        ("boxAlignment", 716, "is not aligned to 128 bytes"),
        ("boxStart", 715, "a multiple of 4 elements, not 1"),
        ("notAMap", 715, "the tensor map is not valid"),
        ("noSuchBlock", 700, "a write of 4 bytes"),
        ("wideMulticast", 715, "mask 0x3 names a block outside the cluster of 1"),
    ],
)
def test_misuse_is_a_fault_with_its_cause(
    module_nogpu: Nogpu, program: Path, engine: str, mistake: str, code: int, cause: str
) -> None:
    result = module_nogpu.run("--engine", engine, program, mistake)
    assert result.stdout == f"error {code}\n"
    assert cause in result.stderr
    assert "in block (0,0,0), thread" in result.stderr


@pytest.fixture(scope="module")
def wgmma_program(module_nogpu: Nogpu) -> Path:
    source = Path(__file__).with_name("wgmma_mistakes.cu")
    return module_nogpu.build(source, "-gencode=arch=compute_90a,code=compute_90a", "-lineinfo")


@pytest.mark.parametrize(
    ("reuse", "cause"),
    [
        ("store", "was changed between a wgmma"),
        ("copy", "overwrites a matrix that warp group 0"),
        ("read", "reads the result of a wgmma"),
    ],
)
def test_a_missing_wait_for_wgmma_faults_under_a_seed(
    module_nogpu: Nogpu, wgmma_program: Path, engine: str, reuse: str, cause: str
) -> None:
    command = ("--engine", engine, "--seed", "7", wgmma_program, reuse)
    early = module_nogpu.run(*command, "1")
    assert early.stdout == "error 719\n"
    assert cause in early.stderr
    twin = module_nogpu.run(*command, "0")
    assert (twin.stdout, twin.stderr) == ("right\n", "")
