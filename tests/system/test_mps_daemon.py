"""The MPS daemon, its commands and its config files."""

import re
import socket
import subprocess

import pytest
from mps_daemon import (
    BAD_CONFIGURATION,
    CONNECTION_FAILED,
    CONTROL,
    H100_SMS,
    MAX_CONNECTIONS,
    NOT_READY,
    PATIENCE_SECONDS,
    TERMINATED,
    UID,
    Mps,
    eventually,
    is_running,
)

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
