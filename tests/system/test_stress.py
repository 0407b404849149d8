"""Input past the limits, very many launches, and signals."""

import signal
import struct
import subprocess
from pathlib import Path

import pytest
from conftest import TIMEOUT_SECONDS

HEADER = b".version 8.0\n.target sm_75\n.address_size 64\n"
MIB = 1 << 20


@pytest.fixture(scope="module")
def program(module_nogpu):
    return module_nogpu.build(
        Path(__file__).with_name("stress_cases.cu"), "-arch=sm_90", "-std=c++20", "-lcuda"
    )


def compressed_fatbin(kind, claimed_bytes):
    """One entry for sm_90, with eight bytes of zstd that claim to grow to that size."""
    entry = struct.pack("<HHIQIIHHIIIQQQ", kind, 0x101, 64, 8, 8, 0, 0, 8, 90, 0, 0, 0x8011, 0, claimed_bytes)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry) + 8) + entry + b"\x28\xb5\x2f\xfd\0\0\0\0"


def kernel(body):
    return HEADER + b".entry k() { .reg .b32 %r; " + body + b" }"


PAST_A_LIMIT = {
    "PTX": (HEADER.ljust(MIB), 513, 200, "larger than nogpu's limit of 512 MiB"),
    "PTX with no end in sight": (HEADER.ljust(MIB), 8192, 200, "larger than nogpu's limit of 512 MiB"),
    "compressed PTX": (compressed_fatbin(1, 513 * MIB), 1, 200, "larger than nogpu's limit of 512 MiB"),
    "compressed cubin": (compressed_fatbin(2, 1 << 40), 1, 200, "the limit is 2016 MiB"),
    "blocks": (kernel(b"{" * MIB), 1, 218, "nested more than 200 deep"),
    "expressions": (kernel(b"mov.u32 %r, " + b"(" * MIB), 1, 218, "nested more than 200 deep"),
    "registers": (kernel(b".reg .b32 %a<2000000000>, %b<2000000000>;"), 1, 218, "the limit is 2147483648"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_at_once_in_little_memory(nogpu, program, name):
    contents, times, code, reason = PAST_A_LIMIT[name]
    (nogpu.folder / "image").write_bytes(contents)
    result = nogpu.run(program, "load", "image", str(times))
    status, cpu_seconds = result.stdout.split()
    assert int(status) == code
    assert reason in result.stderr
    assert float(cpu_seconds) < 1


def test_declared_registers_cost_no_memory(nogpu, program):
    (nogpu.folder / "image").write_bytes(kernel(b".reg .b32 %a<2000000000>; mov.u32 %a1999999999, 1; ret;"))
    assert nogpu.run(program, "load", "image", "1").stdout.split()[0] == "0"


def test_a_record_past_the_limit_is_refused(nogpu):
    with (nogpu.folder / "large.json").open("wb") as file:
        file.truncate(65 * MIB)
    assert "larger than 64 MiB" in nogpu("compare", "large.json", "large.json", status=2).stderr


def test_a_million_launches_leave_memory_flat(nogpu, program):
    early_kib, late_kib = map(int, nogpu.run(program, "million").stdout.split())
    # A leak of five bytes a launch would show.
    assert late_kib - early_kib < 4096


@pytest.mark.parametrize(
    "options", [[], ["--check"], ["--record", "run.json"]], ids=["plain", "check", "record"]
)
def test_ctrl_c_ends_a_spinning_kernel(nogpu, program, options):
    command = [nogpu.path, "run", *options, program, "spin"]
    with subprocess.Popen(
        command,
        cwd=nogpu.folder,
        env=nogpu.environment,
        stdout=subprocess.PIPE,
        # A shell ignores the signal in the jobs that it starts in the background.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == b"spinning\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(TIMEOUT_SECONDS) == -signal.SIGINT
        finally:
            process.kill()


def test_a_handler_runs_on_the_host_while_it_waits_for_a_kernel(nogpu, program, engine):
    assert nogpu.run("--engine", engine, program, "alarm").stdout == ""


def test_the_program_gets_its_own_faults_and_never_a_kernels(nogpu, program, engine):
    assert nogpu.run("--engine", engine, program, "turns").stdout == ""


def test_a_crash_reporter_reports_once_and_the_process_dies(nogpu, program):
    assert nogpu.run(program, "reporter", status=-signal.SIGSEGV).stdout == "reported\n"
