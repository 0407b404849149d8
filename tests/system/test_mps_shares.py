"""How MPS shares SMs and time. Checks are of %smid sets and counts, so that load does not matter."""

import itertools
import os
import random
import signal
import time

import pytest
from mps_daemon import (
    BAD_CONFIGURATION,
    H100_SMS,
    OUT_OF_MEMORY,
    PERCENTAGE,
    Client,
    Mps,
    borrower_and_lender,
    eventually,
    partition,
    slices,
    weighted_pair,
)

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
