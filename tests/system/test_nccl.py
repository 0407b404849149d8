"""libnccl.so.2: in one process, in several, and under Open MPI on two simulated machines."""

import json
import socket
from collections.abc import Callable
from pathlib import Path

import pytest
from conftest import Nogpu

ROOT = Path(__file__).resolve().parents[2]
RunCase = Callable[..., str]
LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo"}
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none"

# Runs in namespaces of its own, where nothing outside can be reached. Each machine has a network and a name.
TWO_MACHINES = r"""
set -e
mount -t tmpfs none /run
ip netns add 10.9.0.1
ip netns add 10.9.0.2
ip link add wire netns 10.9.0.1 type veth peer name wire netns 10.9.0.2
for machine in 10.9.0.1 10.9.0.2; do
  ip -n $machine address add $machine/24 dev wire
  ip -n $machine link set wire up
  ip -n $machine link set lo up
done
./enter 10.9.0.1 "$* && ip -json -statistics link show wire > traffic.json"
"""
ENTER = r"""#!/bin/sh
machine=$1
shift
exec ip netns exec "$machine" unshare --uts sh -c "hostname machine${machine##*.}; $*"
"""


@pytest.fixture(scope="module")
def case(module_nogpu: Nogpu) -> RunCase:
    """Runs one case of nccl_cases.cu, and gives its messages."""
    program = module_nogpu.build(ROOT / "tests/system/nccl_cases.cu", "-arch=sm_90", "-std=c++20", "-lnccl")

    def run(name: str, options: str = "--gpus 2", processes: int = 0, **variables: str) -> str:
        env = LOOPBACK | variables | ({"TEST_PROCESSES": str(processes)} if processes else {})
        result = module_nogpu.run(*options.split(), program, name, env=env)
        assert "1 passed" in result.stdout
        return result.stderr

    return run


@pytest.fixture(scope="module")
def example(module_nogpu: Nogpu) -> Path:
    return module_nogpu.build(ROOT / "examples/nccl_all_reduce.cu", "-ccbin", "mpicxx", "-lnccl", name="app")


def complaints(messages: str) -> list[str]:
    """On a loaded machine a wait may last long enough to be reported."""
    return [line for line in messages.splitlines() if "still waits" not in line]


@pytest.mark.parametrize("name", ["collectives", "operators", "sendAndReceive", "graphs", "split"])
@pytest.mark.parametrize(("gpus", "processes"), [(4, 0), (2, 2), (1, 4)])
def test_four_ranks(case: RunCase, name: str, gpus: int, processes: int) -> None:
    assert not complaints(case(name, f"--gpus {gpus}", processes))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("collectives", "--gpus 1"),
        ("collectives", "--gpus 3 --gpu rtx5090"),
        ("collectives", "--gpus 72"),
        ("streamOrder", "--gpus 3 --threads 1"),
        ("collectives", "--gpus 2 --check"),
        ("abortEndsAWait", "--gpus 2"),
        ("startWithoutBlocking", "--gpus 2"),
    ],
)
def test_one_process(case: RunCase, name: str, options: str) -> None:
    assert not complaints(case(name, options))


def test_an_id_from_the_environment(case: RunCase) -> None:
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        assert not complaints(case("graphs", "", 3, NCCL_COMM_ID=f"127.0.0.1:{reserved.getsockname()[1]}"))


@pytest.mark.parametrize(("name", "dead"), [("deathWhileWaiting", 1), ("deathAndRecovery", 3)])
def test_a_rank_that_dies_gives_the_others_an_error(case: RunCase, name: str, dead: int) -> None:
    assert f"waits for rank {dead}, which has ended" in case(name, "", 4)


@pytest.mark.parametrize(("options", "processes"), [("--gpus 2", 0), ("", 2)])
def test_calls_that_differ_are_named(case: RunCase, options: str, processes: int) -> None:
    expected = "rank 0 made an ncclAllReduce of 4 int32 with the sum, and rank 1 an ncclAllReduce of 8 int32"
    assert expected in case("mismatch", options, processes)


def test_a_host_buffer_is_a_fault(case: RunCase) -> None:
    assert "the send buffer is 32 bytes that the device cannot reach" in case("hostBuffer", "")


def test_bad_calls_say_why(case: RunCase) -> None:
    messages = case("badCalls")
    for reason in [
        "the data type is 12",
        "the stream is on device 1, and the communicator on device 0",
        "needs its receive in the same group",
        "ncclCommSuspend is not supported",
        "device 1 is listed twice",
        "did not come from nogpu's ncclGetUniqueId",
        "ranks 0 and 1 use the same GPU",
        "two callers claim rank 0",
        "one rank says that there are",
    ]:
        assert reason in messages


def test_mpirun(module_nogpu: Nogpu, example: Path) -> None:
    local = "--mca btl self,vader --mca oob_tcp_if_include lo"
    result = module_nogpu.execute(*f"{MPIRUN} {local} -n 4".split(), Nogpu.path, "run", example, env=LOOPBACK)
    assert sorted(result.stdout.splitlines()) == [f"rank {rank} of 4, on GPU 0: 0 wrong" for rank in range(4)]


def test_mpirun_across_two_network_namespaces(module_nogpu: Nogpu, example: Path) -> None:
    isolated = ["unshare", "--map-root-user", "--net", "--mount"]
    if module_nogpu.execute(*isolated, "ip", "link", "add", "type", "veth", status=None).returncode != 0:
        pytest.skip("this user may not make network namespaces")
    enter = module_nogpu.write("enter", ENTER)
    enter.chmod(0o755)
    machines = f"--host 10.9.0.1:2,10.9.0.2:2 --mca plm_rsh_agent {enter} --mca btl self,tcp"
    command = f"{MPIRUN} {machines} -n 4 '{Nogpu.path}' run --gpus 2 '{example}'"
    result = module_nogpu.execute(*isolated, "sh", module_nogpu.write("machines.sh", TWO_MACHINES), command)
    assert sorted(result.stdout.splitlines()) == [
        f"rank {rank} of 4, on GPU {rank % 2}: 0 wrong" for rank in range(4)
    ]
    # Each of two ranks sends each of two others a quarter of 4 MiB, twice.
    assert (
        json.loads((module_nogpu.folder / "traffic.json").read_text())[0]["stats64"]["tx"]["bytes"] > 8 << 20
    )
