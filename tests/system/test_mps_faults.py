"""MPS when clients, servers and the daemon die."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import BUILD
from mps_daemon import (
    CONNECTION_FAILED,
    CONTROL,
    H100_SMS,
    ILLEGAL_ADDRESS,
    NOT_READY,
    RPC_FAILURE,
    TERMINATED,
    UID,
    USABLE_MIB,
    Mps,
    borrower_and_lender,
    eventually,
    is_running,
    partition,
    slices,
    weighted_pair,
)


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
