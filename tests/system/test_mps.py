"""MPS, with real daemons and clients. Checks are of %smid sets and counts, so that load does not matter."""

import itertools
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from conftest import BUILD, Nogpu
from mps_daemon import (
    BAD_CONFIGURATION,
    CONNECTION_FAILED,
    CONTROL,
    H100_SMS,
    ILLEGAL_ADDRESS,
    MAX_CONNECTIONS,
    NOT_READY,
    OUT_OF_MEMORY,
    PATIENCE_SECONDS,
    RPC_FAILURE,
    TERMINATED,
    Client,
    Mps,
    eventually,
    is_running,
)

H100_MIB = 81007
USABLE_MIB = 81006  # in whole pages
PERCENTAGE = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
UID = os.geteuid()


@pytest.fixture(scope="module")
def program(module_nogpu: Nogpu) -> Path:
    return module_nogpu.build(
        Path(__file__).with_name("mps_client.cu"), "-arch=sm_80", "-std=c++20", "-lcuda"
    )


@pytest.fixture
def mps(nogpu: Nogpu, program: Path) -> Iterator[Mps]:
    daemon = Mps(nogpu, program)
    yield daemon
    daemon.close()


def partition(name: str, chunks: int, options: str = "") -> str:
    """The commands for a partition of server s, and a namespace of the same name that is bound to it."""
    return f"""sm-partition create {name} --server=s --device=0 --chunks={chunks} {options}
        namespace create {name} --server=s
        namespace set {name} --server=s --device=0 --sm-partition={name}"""


# The daemon


def test_without_a_daemon_programs_run_and_commands_fail(mps: Mps) -> None:
    client = mps.attach()
    assert client.devices()[0][2] == "0" and client.sms() == H100_SMS
    assert client.status("context 8") == 224
    assert "Cannot find MPS control daemon process" in mps.refusal("get_server_list")


def test_v2_is_the_default_and_starts_a_server_on_demand(mps: Mps) -> None:
    assert (
        mps.start()
        == f"To connect CUDA applications to this daemon, set CUDA_MPS_PIPE_DIRECTORY={mps.pipes}\n"
    )
    assert "MPS v2" in mps.refusal("server list") and mps("get_server_list") == ""
    client = mps.attach()
    assert client.devices()[0][2:4] == ["1", "132"] and client.sms() == H100_SMS
    server = mps("get_server_list")
    script = f"get_server_status {server}\r\n\nget_client_list {server}\nget_device_client_list\n"
    assert mps.control(stdin=script).stdout.split() == [
        "ACTIVE",
        str(client.pid),
        mps.uuid(),
        str(client.pid),
    ]
    assert str(mps.program) in mps("ps") and mps.uuid() in mps("device_query --csv")
    assert re.search(rf"{client.pid} +M\+C", mps.nogpu.run("nvidia-smi").stdout)
    assert "already running" in mps.control("-d", status=1).stderr

    assert mps(f"terminate_client {server} {client.pid}") == "0"
    assert client.status("sms") == TERMINATED
    mps.control(stdin="quit\n")
    assert list(mps.pipes.iterdir()) == [] and not is_running(int(server))
    assert f"Client {client.pid} of uid {UID} joined" in (mps.logs / "server.log").read_text()


def test_v2_quit_waits_for_its_clients(mps: Mps) -> None:
    mps.start()
    client = mps.attach()
    with subprocess.Popen([mps.nogpu.path, "run", CONTROL, "quit"], env=mps.nogpu.environment) as quitting:
        eventually(lambda: mps.launch().status("init") == NOT_READY or mps.clients[-1].leave())
        assert client.sms() == H100_SMS and quitting.poll() is None
        client.leave()
    assert quitting.returncode == 0


def test_v2_defaults_reach_future_servers_and_a_servers_values_its_future_clients(mps: Mps) -> None:
    mps.start()
    mps.control(stdin="set_default_active_thread_percentage 50\nset_default_device_pinned_mem_limit 0 1G")
    first = mps.attach()
    server = mps("get_server_list")
    mps("set_default_active_thread_percentage 10")
    assert mps(f"get_active_thread_percentage {server}") == "50.0"
    assert mps(f"get_device_pinned_mem_limit {server} 0") == "1G"
    mps(f"set_active_thread_percentage {server} 25")
    mps(f"set_device_pinned_mem_limit {server} 0 64M")
    second = mps.attach()
    assert [len(first.sms()), len(second.sms())] == [66, 32]
    assert [first("memory")[0], second("memory")[0]] == [1024, 64]


def test_v2_partitions(mps: Mps) -> None:
    mps.start("-S")
    first, second = (mps(f"sm_partition add {mps.uuid()} {chunks}") for chunks in [2, 3])
    assert mps.launch().status("init") == BAD_CONFIGURATION
    a, b = mps.attach(CUDA_MPS_SM_PARTITION=first), mps.attach(CUDA_MPS_SM_PARTITION=second)
    assert [len(a.sms()), len(b.sms()), len(a.sms() | b.sms())] == [16, 24, 40]
    assert mps("lspart").count("Yes") == 2
    assert "has clients" in mps.refusal(f"sm_partition rm {first.replace('/', ' ')}")
    assert "exclude" in mps.refusal(f"start_server -uid {UID} -mlopart")


def test_the_variable_beats_the_flag_and_a_running_daemon_beats_both(mps: Mps) -> None:
    mps.start("-p", "2", CUDA_MPS_PROTOCOL_VERSION="3")
    assert "NAME" in mps.control("-p", "2", "server", "list", CUDA_MPS_PROTOCOL_VERSION="2").stdout


def test_older_drivers_lack_the_newer_features(mps: Mps) -> None:
    assert "MPS v3" in mps.control("-d", "-p", "3", status=1, NOGPU_DRIVER="610").stderr
    assert "partitioning" in mps.control("-d", "-S", status=1, NOGPU_DRIVER="580").stderr
    mps.start("-p", "3", NOGPU_DRIVER="615")
    assert "620" in mps.refusal("compute-policy set --timeslice=long")
    mps("server create s")
    assert "620" in mps.refusal("sm-partition create p --server=s --device=0 --chunks=1 --shareable=true")
    assert len(mps.rows("server list")[0]) == 7 and len(mps.rows("namespace list")[0]) == 7


def test_servers_namespaces_and_their_listings(mps: Mps) -> None:
    mps.start_v3(
        "server create s",
        "namespace create n --server=s",
        "namespace set n --server=s --pinned-memory-limit=4G",
    )
    pid = mps("server get s pid")
    assert (
        mps("server list --format=csv,noheader") == f"s,{UID},{pid},Ready,{mps.pipes}/s,{mps.uuid()},-,unset"
    )
    assert mps("namespace list n --format=csv,noheader") == f"n,s,Ready,4G,-,-,-,-,{mps.pipes}/s/n,-,-"
    clients = [mps.attach(route) for route in ["s/n", "s", ""]]
    assert mps("client list --all --format=csv,noheader").splitlines() == [
        f"{client.pid},{server},0,{space},{mps.program}"
        for client, server, space in zip(
            clients, ["s", "s", f"uid_{UID}"], ["n", "default", "default"], strict=True
        )
    ]
    assert mps(f"client get {clients[0].pid} maws-ns") == "n"
    assert mps.rows("device list --server=s")[0]["total chunks"] == "16"

    for command in [
        "namespace set n --server=s --client-priority=1",
        "namespace delete n --server=s",
        "server delete s",
    ]:
        assert "attached client" in mps.refusal(command)
    mps("namespace delete n --server=s --force")
    assert [client.status("sms") for client in clients] == [TERMINATED, 0, 0]
    mps("server delete s --force")
    assert clients[1].status("sms") == TERMINATED
    assert not (mps.pipes / "s").exists() and not is_running(int(pid))
    mps.control("-q")
    assert clients[2].status("sms") == TERMINATED


def test_the_default_socket_can_be_switched_off_and_routes_by_cgroup(mps: Mps) -> None:
    mps.start_v3(
        "context-share set default_socket=off",
        "server create s",
        "namespace create n --server=s",
        "namespace set n --server=s --cgroup=/jobs --cgroup-depth=1 --active-thread-percentage=10",
    )
    assert len(mps.attach(NOGPU_CGROUP="/jobs/a").sms()) == 12
    for outside in ["/jobs/a/b", "/jobs2"]:
        assert mps.launch(NOGPU_CGROUP=outside).status("init") == CONNECTION_FAILED


def test_the_daemon_and_its_servers_choose_the_devices(mps: Mps) -> None:
    mps.nogpu.environment["NOGPU_GPUS"] = "3"
    uuids = [mps.uuid(index)[4:].replace("-", "") for index in range(3)]
    mps.start("-p", "3", CUDA_VISIBLE_DEVICES="2,1")
    mps("server create s --allowed-devices=1")
    assert [device[1] for device in mps.attach().devices()] == [uuids[2], uuids[1]]
    assert [device[1] for device in mps.attach(CUDA_VISIBLE_DEVICES="0").devices()] == [uuids[2]]
    assert [device[1] for device in mps.attach("s").devices()] == [uuids[1]]
    other = mps.launch(NOGPU_GPU="a100")
    assert other.status("init") == CONNECTION_FAILED and "--gpu a100" in other.errors.read_text()


def test_connections_run_out(mps: Mps) -> None:
    mps.start()
    codes = [mps.launch(CUDA_DEVICE_MAX_CONNECTIONS="32").status("init") for _ in range(4)]
    assert codes == [0, 0, 0, MAX_CONNECTIONS]


# Thread percentages and priorities


def test_the_lowest_thread_percentage_wins(mps: Mps) -> None:
    mps.start_v3("server create s", "server set s --active-thread-percentage=25")
    clients = [mps.attach("s", **{PERCENTAGE: percentage}) for percentage in ["", "10", "90"]]
    assert [len(client.sms()) for client in clients] == [32, 12, 32]
    assert [client.devices()[0][3] for client in clients] == ["32", "12", "32"]
    bad = mps.launch("s", **{PERCENTAGE: "lots"})
    assert bad.status("init") == 1 and PERCENTAGE in bad.errors.read_text()


def test_a_context_can_have_fewer_sms_than_its_client(mps: Mps) -> None:
    mps.start()
    client = mps.attach(CUDA_MPS_ENABLE_PER_CTX_DEVICE_MULTIPROCESSOR_PARTITIONING="1")
    assert client("context 7") == [8]
    first = client.sms()
    client("percentage 50")
    assert client("context 0") == [66] and client.devices()[0][3] == "66"
    assert [len(first), len(first | client.sms())] == [8, 74]


def test_a_below_normal_client_gives_way_only_to_a_busy_one(mps: Mps) -> None:
    mps.start_v3("server create s")
    low, normal = mps.attach("s", CUDA_MPS_CLIENT_PRIORITY="1"), mps.attach("s")
    low("compute 1")
    assert mps(f"client get {low.pid} pace") == "1.000"
    normal("compute 1")
    eventually(lambda: mps(f"client get {low.pid} pace") == "0.125")


# Time slices


def slices(mps: Mps) -> dict[str, dict[str, int]]:
    rows = mps.rows("scheduler list")
    return {row["server"]: {key: int(value) for key, value in row.items() if value.isdigit()} for row in rows}


def weighted_pair(mps: Mps, base: str = "long") -> tuple[Client, Client]:
    mps.start_v3(
        f"compute-policy set --timeslice={base}",
        *(
            f"server create {name}\nserver set {name} --timeslice-pct={weight}"
            for name, weight in [("a", 25), ("b", 75)]
        ),
    )
    return mps.attach("a"), mps.attach("b")


@pytest.mark.parametrize(("base", "microseconds"), [("short", 10_000), ("medium", 20_000), ("long", 50_000)])
def test_a_slice_is_its_percentage_of_the_base(mps: Mps, base: str, microseconds: int) -> None:
    for client in weighted_pair(mps, base):
        client("compute 1")
    eventually(lambda: slices(mps)["b"]["preempted"] >= 4)
    a, b = slices(mps).values()
    assert a["granted-us"] == a["slices"] * microseconds // 4
    assert b["granted-us"] == b["slices"] * microseconds * 3 // 4
    assert abs(a["slices"] - b["slices"]) <= 1 and a["slices"] >= 3


def test_a_running_kernel_stops_at_the_end_of_its_slice(mps: Mps, engine: str) -> None:
    mps.nogpu.environment["NOGPU_ENGINE"] = engine
    clients = weighted_pair(mps)
    for client in clients:
        client("compute 1")
    eventually(lambda: slices(mps)["b"]["preempted"] >= 2)

    def stand_still() -> bool:
        before = [client("rounds") for client in clients]
        time.sleep(0.2)
        return before == [client("rounds") for client in clients]

    mps.signal(signal.SIGSTOP)  # so that no slice follows
    eventually(stand_still)
    mps.signal(signal.SIGCONT)
    for client in clients:
        client.await_rounds()


def test_an_idle_servers_time_is_not_wasted(mps: Mps) -> None:
    busy, idle = weighted_pair(mps)
    busy("compute 1")
    idle.sms()
    eventually(lambda: slices(mps)["b"]["yielded"] + slices(mps)["b"]["preempted"] > 0)
    eventually(lambda: mps(f"client get {idle.pid} busy") == "false")
    eventually(lambda: mps.rows("scheduler list")[0]["holds-gpu"] == "true")
    before = slices(mps)
    busy.await_rounds(2000)
    assert slices(mps) == before
    mps.signal(signal.SIGSTOP)  # its slice has no end, so it needs no further word
    time.sleep(0.05)
    busy.await_rounds(2000)


def test_one_servers_clients_run_together(mps: Mps) -> None:
    mps.start_v3("server create s")
    clients = [mps.attach("s"), mps.attach("s")]
    for client in clients:
        client("compute 1")
        client.await_rounds()
    assert slices(mps)["s"]["preempted"] == 0


def test_refusals_of_policies_and_weights(mps: Mps) -> None:
    mps.start_v3("compute-policy set --timeslice=short", "server create s", "namespace create n --server=s")
    for option in ["--timeslice=long", "--timeslice-yield-level=1"]:
        assert "while a server exists" in mps.refusal(f"compute-policy set {option}")
    assert [mps(f"compute-policy get timeslice{field}") for field in ["", "-yield-level"]] == [
        "short",
        "unset",
    ]
    client = mps.attach("s/n")
    assert "attached client" in mps.refusal("server set s --timeslice-pct=50")
    assert mps("server get s timeslice-pct") == "unset"
    mps.detach(client)
    mps("server set s --timeslice-pct=50")
    mps("server delete s")
    mps("compute-policy set --timeslice-yield-level=2")
    assert mps("compute-policy get timeslice-yield-level") == "2"


# Partitions


def test_partitions_neither_borrow_nor_lend_by_default(mps: Mps) -> None:
    mps.start_v3(
        "server create s",
        partition("plain", 2),
        partition("keeper", 10, "--include-remainder=true"),
        partition("borrower", 1, "--max-chunks=unlimited"),
        partition("lender", 3, "--shareable=true"),
    )
    plain, borrower = mps.attach("s/plain"), mps.attach("s/borrower")
    assert [len(plain.sms()), len(borrower.sms())] == [16, 32]
    assert borrower.devices()[0][3] == "8"
    keeper = mps.attach("s/keeper")
    assert len(keeper.sms()) == 84 and plain.sms() | borrower.sms() | keeper.sms() == H100_SMS
    assert mps.launch("s").status("init") == BAD_CONFIGURATION


def test_a_variable_chooses_a_partition_unless_the_namespace_is_bound(mps: Mps) -> None:
    mps.start_v3("server create s", partition("bound", 1))
    created, variable = mps("sm-partition create p --server=s --device=0 --chunks=4").splitlines()
    assert created == f"SM partition 'p' created on device {mps.uuid()} (sm-count=32)"
    assert mps("namespace get bound s sm-partitions") == f"{mps.uuid()}:bound"
    chosen = dict([variable.split("=")])
    sets = [
        client.sms()
        for client in [mps.attach("s", **chosen), mps.attach("s/bound", **chosen), mps.attach("s")]
    ]
    assert list(map(len, sets)) == [32, 8, 92] and set.union(*sets) == H100_SMS
    assert mps.launch("s", CUDA_MPS_SM_PARTITION=f"{mps.uuid()}/other").status("init") == BAD_CONFIGURATION


def test_refusals_of_partitions(mps: Mps) -> None:
    mps.start_v3("server create s", partition("p", 10), "server create d --locality-domains=true")
    create = "sm-partition create q --device=0"
    before = mps("sm-partition list --all")
    assert "not enough free chunks" in mps.refusal(f"{create} --server=s --chunks=7")
    assert "max-chunks" in mps.refusal(f"{create} --server=s --chunks=2 --max-chunks=1")
    assert "max-chunks" in mps.refusal(f"{create} --server=s --chunks=2 --max-chunks=17")
    assert "locality domains" in mps.refusal(f"{create} --server=d --chunks=1")
    assert "locality domains" in mps.refusal("server set s --locality-domains=true")
    assert "is bound" in mps.refusal("sm-partition delete p --server=s --device=0")
    mps.attach("s")
    assert "has clients" in mps.refusal(f"{create} --server=s --chunks=1")
    assert mps("sm-partition list --all") == before


def borrower_and_lender(mps: Mps) -> Client:
    """Gives the borrower's client, which has 8 SMs and may borrow 120 from namespace s/lender."""
    mps.start_v3(
        "server create s",
        partition("borrower", 1, "--max-chunks=unlimited"),
        partition("lender", 15, "--shareable=true"),
    )
    return mps.attach("s/borrower")


def test_a_partition_lends_only_while_it_has_no_client(mps: Mps) -> None:
    borrower = borrower_and_lender(mps)
    everything = borrower.sms()
    lender = mps.attach("s/lender")  # it has launched nothing
    assert [len(everything), len(borrower.sms())] == [128, 8]
    assert lender.sms() == everything - borrower.sms()
    lender.leave()
    eventually(lambda: borrower.sms() == everything)


def test_max_chunks_counts_the_base(mps: Mps) -> None:
    mps.start_v3("server create s", partition("p", 2, "--max-chunks=5"))
    assert len(mps.attach("s/p").sms()) == 40


def test_sms_are_taken_back_before_they_are_reassigned(mps: Mps, engine: str) -> None:
    mps.nogpu.environment["NOGPU_ENGINE"] = engine
    borrower = borrower_and_lender(mps)
    borrower("compute 100")
    borrower.await_rounds()
    [borrowed] = borrower("where")
    borrower.process.send_signal(signal.SIGSTOP)
    os.waitpid(borrower.pid, os.WUNTRACED)
    lender = mps.launch("s/lender")
    lender.tell("init")
    eventually(lambda: lender.pid in mps.client_pids())
    assert mps(f"client get {lender.pid} sm-count") == "0" and not lender.has_answered()
    borrower.process.send_signal(signal.SIGCONT)
    assert lender.answer()[0] == 0
    borrower.await_rounds()
    assert borrowed in lender.sms() and borrower("where")[0] not in lender.sms()


def test_a_client_is_paced_to_the_sms_that_it_holds(mps: Mps) -> None:
    borrower = borrower_and_lender(mps)
    lender = mps.attach("s/lender")
    borrower("compute 1")
    borrower.await_rounds()

    def part_of_a_core() -> float:
        start, [before] = time.monotonic(), borrower("cpu")
        time.sleep(0.3)
        return (borrower("cpu")[0] - before) / 1e6 / (time.monotonic() - start)

    # Load can only lower these figures.
    assert mps(f"client get {borrower.pid} pace") == f"{8 / 132:.3f}" and part_of_a_core() < 2 * 8 / 132
    mps.detach(lender)
    assert mps(f"client get {borrower.pid} pace") == f"{128 / 132:.3f}"
    eventually(lambda: part_of_a_core() > 2 * 8 / 132)


@pytest.mark.parametrize("seed", [1, 2])
def test_no_sm_is_held_twice_or_lost(mps: Mps, seed: int) -> None:
    """tests/unit/mps_test.cpp checks the moments between these, over many more histories."""
    chunks = {"a": 1, "b": 3, "c": 5, "d": 7}
    options = "--shareable=true --max-chunks=unlimited"
    mps.start_v3("server create s", *(partition(name, count, options) for name, count in chunks.items()))
    chance = random.Random(seed)
    attached: dict[str, Client] = {}
    for _ in range(30):
        name = chance.choice(list(chunks))
        if name not in attached:
            attached[name] = mps.attach(f"s/{name}")
        elif chance.random() < 0.5:
            attached.pop(name).leave()
        else:
            attached[name]("compute 64")
            attached.pop(name).kill()
        eventually(lambda: mps.client_pids() == {client.pid for client in attached.values()})
        eventually(lambda: not attached or sum(len(client.sms()) for client in attached.values()) == 128)
        held = {name: client.sms() for name, client in attached.items()}
        assert all(not one & other for one, other in itertools.combinations(held.values(), 2))
        assert all(len(sms) >= 8 * chunks[name] for name, sms in held.items())


def test_locality_domains_become_devices(mps: Mps) -> None:
    mps.nogpu.environment["NOGPU_GPU"] = "rubin"
    mps.start_v3("server create split --locality-domains=true", "server create s", partition("p", 2))
    client = mps.attach("split")
    devices = client.devices()
    assert [[device[0][-9:], *device[3:]] for device in devices] == [
        [f"MLOPart {n}", "100", "1"] for n in range(2)
    ]
    assert [row["device uuid"][4:].replace("-", "") for row in mps.rows("device list --server=split")] == [
        device[1] for device in devices
    ]
    first = client.sms()
    client("device 1")
    assert len(first) == 100 and len(first | client.sms()) == 200
    assert client.status(f"allocate plain {client('memory')[1] + 2}") == OUT_OF_MEMORY
    assert mps.attach("s/p").devices()[0][3:] == ["16", "1"]


def test_worker_time_follows_the_sms_of_green_contexts(mps: Mps, engine: str) -> None:
    client = mps.attach(NOGPU_ENGINE=engine)
    client("green 24 72")
    eventually(lambda: min(client("rounds")) > 0)
    before = client("rounds")
    client.await_rounds(2000)
    small, large = (after - start for after, start in zip(client("rounds"), before, strict=True))
    assert large / small == pytest.approx(3, rel=0.25)


# Memory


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


# Faults


def test_a_killed_client_frees_its_share_within_a_second(mps: Mps) -> None:
    borrower = borrower_and_lender(mps)
    lender = mps.attach("s/lender")
    lender("allocate plain 50000")
    lender("compute 1")
    lender("fork")  # the child outlives it
    assert len(borrower.sms()) == 8
    lender.kill()
    eventually(lambda: len(borrower.sms()) == 128, seconds=1)
    assert borrower("memory")[0] == USABLE_MIB and lender.answer()[0] == 3


def test_a_killed_slice_holder_gives_up_the_gpu(mps: Mps) -> None:
    survivor, victim = weighted_pair(mps)
    victim("compute 1")
    survivor("compute 1")
    victim.kill()
    eventually(lambda: mps.client_pids() == {survivor.pid})
    before = slices(mps)
    survivor.await_rounds(2000)
    assert slices(mps) == before


def test_a_terminated_client_wakes_from_its_wait(mps: Mps) -> None:
    mps.start_v3()
    client = mps.attach()
    client("compute 1")
    client.tell("wait")
    mps(f"client terminate {client.pid}")
    assert client.answer()[0] == TERMINATED and client.status("init") == TERMINATED
    client.leave()


def test_a_killed_daemon_ends_its_clients_and_can_be_restarted(mps: Mps) -> None:
    clients = weighted_pair(mps)
    for client in clients:
        client("compute 1")
        client.tell("wait")
    server = int(mps("server get a pid"))
    mps.signal(signal.SIGKILL)
    assert [client.answer()[0] for client in clients] == [RPC_FAILURE] * 2
    assert clients[0].status("allocate plain 1") == RPC_FAILURE
    mps.await_exit()
    eventually(lambda: not is_running(server))
    assert (mps.pipes / "control").is_socket() and mps.attach().devices()[0][2] == "0"
    mps.start_v3("server create a")
    assert mps.attach("a").devices()[0][2] == "1"


def test_a_killed_server_ends_its_clients_and_starts_again(mps: Mps) -> None:
    victim, other = weighted_pair(mps)
    os.kill(int(mps("server get a pid")), signal.SIGKILL)
    eventually(lambda: victim.status("wait") == RPC_FAILURE)
    assert other.sms() == mps.attach("a").sms() == H100_SMS


def test_a_gpu_fault_reaches_the_clients_on_the_same_sms(mps: Mps) -> None:
    mps.start_v3("server create s", partition("p", 2))
    culprit, neighbour, apart = mps.attach("s"), mps.attach("s"), mps.attach("s/p")
    assert culprit.status("fault") == ILLEGAL_ADDRESS
    eventually(lambda: neighbour.status("wait") == ILLEGAL_ADDRESS)
    assert len(apart.sms()) == 16 and mps("server get s status") == "Fault"
    assert mps.launch("s").status("init") == NOT_READY
    mps.detach(culprit)
    mps.detach(neighbour)
    assert len(mps.attach("s").sms()) == 116


@pytest.mark.skipif(UID != 0, reason="it needs a second user; tests/unit/mps_test.cpp checks the rule itself")
def test_only_a_servers_owner_may_change_it(mps: Mps) -> None:
    owner, stranger = 60000, 60001
    with tempfile.TemporaryDirectory() as folder:  # unlike pytest's, one that others may enter
        os.chmod(folder, 0o755)
        mps.pipes = Path(folder, "pipes")
        mps.nogpu.environment["CUDA_MPS_PIPE_DIRECTORY"] = str(mps.pipes)
        control = shutil.copy(BUILD / "bin" / CONTROL, folder)
        mps.start_v3(f"server create s --uid={owner}")

        def run_as(user: int, command: str) -> str:
            words = [control, *command.split()]
            return subprocess.run(
                words, user=user, env=mps.nogpu.environment, capture_output=True, text=True, check=False
            ).stderr

        change = "namespace set default --server=s --client-priority=1"
        assert (
            f"Insufficient privileges for UID {stranger}. 'NAMESPACE SET' requires server owner."
            in run_as(stranger, change)
        )
        assert "Insufficient privileges" in run_as(owner, "quit")
        assert run_as(stranger, "server list") == "" and mps("namespace get default s client-priority") == "-"
        assert run_as(owner, change) == "" and mps("namespace get default s client-priority") == "1"
        assert mps.launch("s").status("init") == CONNECTION_FAILED
        mps.control("-q")


# Bad input


def test_a_bad_command_names_the_cause_and_changes_nothing(mps: Mps) -> None:
    mps.start_v3("server create s")
    before = mps("server list"), mps("namespace list")
    for command, cause in [
        ("frobnicate", "unknown module 'frobnicate'"),
        ("server explode", "unknown verb 'explode'"),
        ("server create s", "already exists"),
        ("server create ../up", "a-z, 0-9 and _"),
        (f"server create {'x' * 65}", "1 to 64"),
        ("server create t --allowed-devices=7", "device '7' not found"),
        ("server create t --colour=red", "unknown option 'colour'"),
        ("server set s", "at least one option"),
        ("server set s --pinned-memory-limit=1G --timeslice-pct=101", "from 1 to 100"),
        ("server set s --pinned-memory-limit=99999999999999G", "must be a size"),
        ("server set s --timeslice-pct=1", "minimum"),
        ("server list --format=xml", "table or csv"),
        ("namespace create n", "needs --server"),
        ("namespace delete default --server=s", "cannot be deleted"),
        ("client terminate 1", "client 1 not found"),
        (f"server create {'x' * 20000}", "too long"),
    ]:
        assert cause in mps.refusal(command)
    assert (mps("server list"), mps("namespace list")) == before


def test_the_daemon_outlives_malformed_messages(mps: Mps, monkeypatch: pytest.MonkeyPatch) -> None:
    mps.start_v3()
    monkeypatch.chdir(mps.pipes)  # an address holds few bytes
    for message, cause in [
        (b"x" * 20000, b"too%20long"),
        (b"\x00\xff\n", b"control%20character"),
        (b"server list\n", b"does%20not%20start"),
        (b"nogpu-mps-1 command %4\n", b"bad%20escape"),
        (b"nogpu-mps-1 command\n", b"empty"),
        (b"nogpu-mps-1 attach gpu=h100\nbusy 9 1\n", b"no%20seat"),
    ]:
        with socket.socket(socket.AF_UNIX) as peer:
            peer.settimeout(PATIENCE_SECONDS)
            peer.connect("control")
            peer.sendall(message)
            assert cause in next(line for line in peer.makefile("rb") if line.startswith(b"refuse"))
    assert mps.client_pids() == set() and mps.attach().sms() == H100_SMS


CONFIG = """schema_version = "1.0"
[compute_policy]
timeslice = "medium"
[features.memacct]
force_polling = true
[servers.s]
timeslice_pct = "40"
[[servers.s.devices]]
uuid = "{uuid}"
[[servers.s.devices.sm_partitions]]
name = "p"
chunks = 2
max_chunks = 3
[servers.s.namespaces.n]
pinned_memory_limit = "2G"
[[servers.s.namespaces.n.devices]]
uuid = "{uuid}"
sm_partition = "p"
"""


@pytest.mark.parametrize(
    ("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "BOM and CRLF"]
)
def test_a_config_file_governs_clients(mps: Mps, start: str, line_end: str) -> None:
    text = start + CONFIG.format(uuid=mps.uuid()).replace("\n", line_end)
    mps.start("-p", "3", "-a", mps.nogpu.write("mps.toml", text))
    client = mps.attach("s/n")
    assert len(client.sms()) == 24 and client("memory")[0] == 2048
    assert [mps("compute-policy get timeslice"), mps("server get s timeslice-pct")] == ["medium", "40"]
    assert {"setting": "force_polling", "value": "true"} in mps.rows("memacct describe")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"1.0"', '"2.0"', ":1: schema_version"),
        ('"medium"', '"endless"', ":3: timeslice must be one of"),
        ("timeslice_pct", "slice", ":7: unknown key 'slice'"),
        ('timeslice_pct = "40"', 'locality_domains = "true"', ":7: locality_domains must be true or false"),
        ('timeslice_pct = "40"', "locality_domains = true", ":10: server 's' has locality domains"),
        ("chunks = 2", "", ":10: the key 'chunks' is missing"),
        ("chunks = 2", "chunks = ", ":12: "),
        ('partition = "p"', 'partition = "q"', ":16: there is no SM partition 'q'"),
        ("schema", "#" * 2**20 + "\nschema", " is too large"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_config_file_starts_nothing(mps: Mps, old: str, new: str, message: str) -> None:
    mps.nogpu.write("mps.toml", CONFIG.format(uuid=mps.uuid()).replace(old, new, 1))
    assert f"mps.toml{message}" in mps.control("-d", "-p", "3", "-a", "mps.toml", status=1).stderr
    assert not mps.pipes.exists()
