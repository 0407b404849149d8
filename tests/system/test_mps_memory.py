"""Memory limits and eviction under MPS."""

import re
import sys
from pathlib import Path

import pytest
from mps_daemon import (
    H100_MIB,
    OUT_OF_MEMORY,
    TERMINATED,
    USABLE_MIB,
    Client,
    Mps,
)


def limit(mps: Mps, cgroup: str, soft: int | str, hard: int | str, status: int = 0) -> str:
    options = ["-n", cgroup, "--soft-limit", str(soft), "--hard-limit", str(hard), "-i", "0"]
    return mps.nogpu.run("nvidia-smi", "memory-limits", "--set", *options, status=status).stderr


def test_the_pinned_memory_limit_can_only_be_lowered(mps: Mps) -> None:
    mps.start_v3("server create s", "server set s --pinned-memory-limit=1G")
    for variable, mib in [("", 1024), ("0=512MB", 512), (f"{mps.uuid()}=2G", 1024)]:
        client = mps.attach("s", CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=variable)
        assert client("memory") == [mib, H100_MIB]
        assert [client.status(f"allocate {kind} {mib + 1}") for kind in ["plain", "pool"]] == [
            OUT_OF_MEMORY
        ] * 2
        client(f"allocate plain {mib}")
        assert client.status("allocate plain 1") == OUT_OF_MEMORY


def test_a_hard_limit_holds_for_a_cgroup_without_mps(mps: Mps) -> None:
    limit(mps, "/team", 100, 1000)
    first, second, outsider = (mps.attach(NOGPU_CGROUP=name) for name in ["/team", "team/job/", "/teams"])
    first("allocate plain 600")
    first("allocate managed 2000")
    assert second("memory") == [400, 1000] and outsider("memory") == [USABLE_MIB, H100_MIB]
    assert second.status("allocate plain 402") == OUT_OF_MEMORY
    assert "hard limit of cgroup /team" in second.errors.read_text()
    get = ["nvidia-smi", "memory-limits", "--get", "-n", "/team"]
    assert (
        mps.nogpu.run(*get).stdout
        == "namespace: /team\nsoft limit: 100 MiB\nhard limit: 1000 MiB\ncurrent used: 600 MiB\n"
    )
    first.kill()
    second("allocate pool 1000")
    limit(mps, "/team", 0, "max")
    second("allocate plain 2000")
    mps.nogpu.run(*get, status=6)


def test_a_limit_attaches_to_the_real_cgroup(mps: Mps) -> None:
    own = re.findall("^0::(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    limit(mps, own[0] if own else "/", 0, 64)
    assert mps.attach()("memory") == [64, 64]


def test_bad_limits_are_refused(mps: Mps) -> None:
    limit(mps, "/team", 10, 20)
    assert "above the hard" in limit(mps, "/team", 30, 20, status=2)
    assert "above the GPU's" in limit(mps, "/team", 0, H100_MIB + 1, status=2)
    assert "whole number" in limit(mps, "/team", "1G", "max", status=2)
    assert "NOGPU_CGROUP" in limit(mps, "/sys/fs/cgroup/no such group", 0, 20, status=6)
    assert mps.attach(NOGPU_CGROUP="/team")("memory") == [20, 20]
    mps.nogpu.environment["NOGPU_DRIVER"] = "610"
    assert "615" in limit(mps, "/team", 0, 20, status=3)


def test_nvml_sets_and_gets_limits(mps: Mps) -> None:
    script = """if True:
        from ctypes import *
        class Limits(Structure):
            _fields_ = [("name", c_char_p), ("soft", c_uint64), ("hard", c_uint64), ("used", c_uint64)]
        nvml, gpu, got = CDLL("libnvidia-ml.so.1"), c_void_p(), Limits(b"/team")
        nvml.nvmlInit_v2(), nvml.nvmlDeviceGetHandleByIndex_v2(0, byref(gpu))
        print(nvml.nvmlDeviceGetMemoryLimits_v1(gpu, byref(got)))
        for soft in [3 << 30, 1 << 30]:
            print(nvml.nvmlDeviceSetMemoryLimits_v1(gpu, byref(Limits(b"/team", soft, 2 << 30))))
        print(nvml.nvmlDeviceGetMemoryLimits_v1(gpu, byref(got)))
        print(got.soft >> 20, got.hard >> 20, got.used >> 20)"""
    mps.attach(NOGPU_CGROUP="/team")("allocate plain 8")
    assert mps.nogpu.run(sys.executable, "-c", script).stdout.split() == [
        "6",
        "2",
        "0",
        "0",
        "1024",
        "2048",
        "8",
    ]


def crowded_gpu(mps: Mps, *commands: str) -> tuple[Client, Client]:
    """A client with a soft limit of 10,000 MiB that holds 60,000, and one with 40,000 that holds none."""
    mps.start_v3("memacct set audit_log=true", "server create s", *commands)
    limit(mps, "/greedy", 10_000, "max")
    limit(mps, "/modest", 40_000, "max")
    greedy, modest = mps.attach("s", NOGPU_CGROUP="/greedy"), mps.attach("s", NOGPU_CGROUP="/modest")
    greedy("allocate plain 60000")
    return greedy, modest


@pytest.mark.parametrize(("polls", "way"), [("false", "notification"), ("true", "polling")])
def test_a_client_over_its_soft_limit_is_evicted_for_one_within_it(mps: Mps, polls: str, way: str) -> None:
    greedy, modest = crowded_gpu(mps, f"memacct set force_polling={polls}")
    greedy("compute 1")
    modest("allocate plain 10000")
    assert modest("memory")[0] == USABLE_MIB - 70_000
    assert modest.status("allocate plain 35000") == OUT_OF_MEMORY  # that would pass its own soft limit
    greedy.await_rounds()
    modest("allocate pool 25000")
    assert greedy.status("memory") == TERMINATED and "evicted" in greedy.errors.read_text()
    assert f"found 1 to evict, by {way}" in (mps.logs / "s" / "server.log").read_text()


@pytest.mark.parametrize(("polls", "results"), [("false", [OUT_OF_MEMORY, 0]), ("true", [0, TERMINATED])])
def test_only_polling_sees_a_soft_limit_that_was_lowered_later(
    mps: Mps, polls: str, results: list[int]
) -> None:
    mps.start_v3(f"memacct set force_polling={polls}")
    limit(mps, "/earlier", 70_000, "max")
    limit(mps, "/later", 40_000, "max")
    earlier, later = mps.attach(NOGPU_CGROUP="/earlier"), mps.attach(NOGPU_CGROUP="/later")
    earlier("allocate plain 60000")
    limit(mps, "/earlier", 10_000, "max")
    assert [later.status("allocate plain 30000"), earlier.status("memory")] == results


def test_nobody_is_evicted_within_its_soft_limit_or_without_memacct(mps: Mps) -> None:
    greedy, modest = crowded_gpu(mps, "feature disable memacct")
    assert modest.status("allocate plain 30000") == OUT_OF_MEMORY
    mps("feature enable memacct")
    limit(mps, "/greedy", 60_000, "max")
    assert [modest.status("allocate plain 30000"), greedy.status("memory")] == [OUT_OF_MEMORY, 0]


def test_a_parents_hard_limit_evicts_only_inside_it(mps: Mps) -> None:
    mps.start_v3()
    for cgroup, soft, hard in [
        ("/pod", 0, 1000),
        ("/pod/a", 100, 1000),
        ("/pod/b", 500, 1000),
        ("/other", 100, 5000),
    ]:
        limit(mps, cgroup, soft, hard)
    other, a, b = (mps.attach(NOGPU_CGROUP=name) for name in ["/other", "/pod/a", "/pod/b"])
    other("allocate plain 800")
    a("allocate plain 800")
    b("allocate plain 400")
    assert [client.status("memory") for client in [other, a, b]] == [0, TERMINATED, 0]
