"""The cache under crashes, damage, a full disk and many processes."""

import os
import shutil
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import BUILD, Nogpu

MIB = 1 << 20
HELLO = '#include <cstdio>\nint main() { puts("hello"); }\n'


@pytest.fixture(scope="module")
def program(module_nogpu):
    return module_nogpu.build(
        Path(__file__).with_name("stress_cases.cu"), "-arch=sm_90", "-std=c++20", "-lcuda"
    )


def entries(nogpu, section="kernels"):
    return sorted(path for path in (nogpu.cache / section).rglob("*") if path.is_file())


def identities(nogpu):
    """Each write makes a new file, so these change unless the entries were used as they are."""
    return {(path.name, path.stat().st_ino) for path in entries(nogpu)}


def test_a_writer_that_is_killed_leaves_no_entry(nogpu, program):
    nogpu.run(program, "killed", "0", "1", status=-signal.SIGKILL)
    (leftover,) = entries(nogpu)
    assert nogpu.run(program, "kernels", "0", "1").stderr == ""
    (whole,) = set(entries(nogpu)) - {leftover}
    assert 0 < leftover.stat().st_size < whole.stat().st_size


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[:-1],
        lambda own, other: own[:200] + bytes([own[200] ^ 1]) + own[201:],
        lambda own, other: bytes(len(own)),
        lambda own, other: other,
    ],
    ids=["empty", "cut short", "one bit", "zeros", "another kernel's"],
)
def test_damaged_kernels_are_compiled_again(nogpu, program, damage):
    nogpu.run(program, "kernels", "0", "2")
    good = {path: path.read_bytes() for path in entries(nogpu)}
    for path, other in zip(good, reversed(good), strict=True):
        path.write_bytes(damage(good[path], good[other]))
    (nogpu.cache / "nogpu-cache-size").write_bytes(b"nonsense")
    assert nogpu.run(program, "kernels", "0", "2").stderr == ""
    assert {path: path.read_bytes() for path in entries(nogpu)} == good


def test_a_damaged_register_count_is_not_believed(nogpu, program):
    right = nogpu.run(program, "registers").stdout
    (entry,) = entries(nogpu, "resources")
    entry.write_text(entry.read_text().replace(f"{right.strip()} 0\n", "99 0\n"))
    assert "99 0" in entry.read_text()
    assert nogpu.run(program, "registers").stdout == right


def test_a_damaged_program_is_built_again(nogpu):
    nogpu.run(nogpu.write("hello.cu", HELLO))
    for name in ["hello", "inputs"]:
        (path,) = (path for path in entries(nogpu, "programs") if path.name == name)
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:2]))
        source = nogpu.write("hello.cu", HELLO.replace("hello", name))
        assert nogpu.run(source).stdout == f"{name}\n"


def test_a_full_disk_costs_only_time(nogpu, program):
    nogpu.cache.mkdir()
    nogpu.write("hello.cu", HELLO)
    script = """mount -t tmpfs -o size=64k none cache &&
        { cat /dev/zero > cache/filler 2> /dev/null; true; } &&
        "$0" run "$1" kernels 0 3 && "$0" run hello.cu && find cache -type f -size +0"""
    result = nogpu.execute(
        "unshare", "-rm", "sh", "-c", script, nogpu.path, program, env={"TMPDIR": str(nogpu.folder)}
    )
    assert result.stdout == "hello\ncache/filler\n"
    assert result.stderr.count("No space left on device") == 2


def test_sixteen_processes_share_a_cache_that_is_too_small(nogpu, program):
    def run(index):
        return nogpu.run(program, "kernels", str(index), "12", "100", env={"NOGPU_CACHE_MIB": "1"}).stderr

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(run, range(16))) == [""] * 16
    run(100)
    assert 0 < sum(path.stat().st_size for path in entries(nogpu)) <= MIB


def test_sixteen_processes_build_one_program(nogpu):
    source = nogpu.write("hello.cu", HELLO)
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda _: nogpu.run(source).stdout, range(16))) == ["hello\n"] * 16


def test_the_least_recently_used_entries_go_first(nogpu, program):
    def run(number):
        nogpu.run(program, "kernels", str(number), "1", "200", env={"NOGPU_CACHE_MIB": "1"})
        assert sum(path.stat().st_size for path in entries(nogpu)) <= MIB

    run(0)
    favourite = identities(nogpu)
    run(1)
    forgotten = identities(nogpu) - favourite
    for number in range(2, 10):
        run(0)
        run(number)
    assert favourite <= identities(nogpu)
    assert not {name for name, _ in forgotten} & {path.name for path in entries(nogpu)}


def test_it_is_private_whatever_the_umask(nogpu, program):
    nogpu.execute("sh", "-c", 'umask 0; "$0" run "$1" kernels 0 1', nogpu.path, program)
    assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [nogpu.cache, *nogpu.cache.rglob("*")]] == [
        0
    ] * 4


def test_entries_that_others_could_have_written_are_not_run(nogpu, program):
    nogpu.run(program, "kernels", "0", "1")
    before = identities(nogpu)
    (nogpu.cache / "kernels").chmod(0o777)
    nogpu.run(program, "kernels", "0", "1")
    assert identities(nogpu) != before
    assert stat.S_IMODE((nogpu.cache / "kernels").stat().st_mode) == 0o700

    (nogpu.cache / "kernels").rename(nogpu.folder / "elsewhere")
    (nogpu.cache / "kernels").symlink_to(nogpu.folder / "elsewhere")
    assert "not a folder that only this user controls" in nogpu.run(program, "kernels", "0", "1").stderr


@pytest.mark.parametrize("home", ["", "missing", "hello.cu"])
def test_with_no_usable_home_it_is_a_temporary_folder(nogpu, program, home):
    nogpu.write("hello.cu", HELLO)
    env = {"NOGPU_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": home, "TMPDIR": str(nogpu.folder)}
    assert nogpu.run(program, "kernels", "0", "1", env=env).stderr == ""
    assert len(list(nogpu.folder.glob(f"nogpu-cache-{os.geteuid()}/kernels/*"))) == 1


def test_each_option_that_changes_code_has_its_own_entry(nogpu, program):
    options = [
        {},
        {"NOGPU_ENGINE": "vector"},
        {"NOGPU_SEED": "1"},
        {"NOGPU_CPU": "x86-64-v2"},
        {"NOGPU_COUNT_INSTRUCTIONS": "1"},
        {"NOGPU_CHECK": "race"},
        {"NOGPU_CHECK": "init"},
        {"NOGPU_GPU": "t4"},
    ]
    for count, env in enumerate(options, 1):
        nogpu.run(program, "kernels", "0", "1", env=env)
        assert len(entries(nogpu)) == count, env
    before = identities(nogpu)
    nogpu.run("--threads", "1", "--stats", program, "kernels", "0", "1")
    assert identities(nogpu) == before


def test_entries_follow_the_build_and_not_its_place(nogpu: Nogpu, program):
    nogpu.run(program, "kernels", "0", "1")
    before = identities(nogpu)
    copy = nogpu.folder / "copy" / "lib"
    copy.mkdir(parents=True)
    for name in ["libcuda.so.1", "libcudart.so.13", "libnogpu-compiler.so", "nogpu.tilelib"]:
        shutil.copy(BUILD / "lib" / name, copy)
    nogpu.execute(program, "kernels", "0", "1", env={"LD_LIBRARY_PATH": str(copy)})
    assert identities(nogpu) == before

    compiler = copy / "libnogpu-compiler.so"
    build_id = bytes.fromhex(nogpu.execute("readelf", "-n", compiler).stdout.split("Build ID:")[1].split()[0])
    compiler.write_bytes(compiler.read_bytes().replace(build_id, build_id[::-1]))
    nogpu.execute(program, "kernels", "0", "1", env={"LD_LIBRARY_PATH": str(copy)})
    assert len(entries(nogpu)) == 2
