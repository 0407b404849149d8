"""The `nogpu` command itself."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import Nogpu

GPUS = ["t4", "a100", "rtx4090", "h100", "b200", "rtx5090", "rubin"]

ECHO = """
#include <cstdio>
#include "the value.h"
int main(int argc, char** argv) {
  printf("%d", VALUE);
  for (int index = 1; index < argc; ++index) printf("[%s]", argv[index]);
  return argc - 1;
}
"""


def cached_programs(nogpu: Nogpu) -> dict[Path, int]:
    return {path: path.stat().st_ctime_ns for path in nogpu.cache.glob("programs/*/bin/*")}


def test_streams_and_status_pass_through(nogpu: Nogpu) -> None:
    result = nogpu("run", "sh", "-c", "cat; echo err >&2; exit 42", stdin="in", status=42)
    assert (result.stdout, result.stderr) == ("in", "err\n")


def test_signals_pass_through(nogpu: Nogpu) -> None:
    nogpu.run("sh", "-c", "kill -SEGV $$", status=-signal.SIGSEGV)
    script = "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen([nogpu.path, "run", "sh", "-c", script], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 7


def test_words_after_the_command_are_its_own(nogpu: Nogpu) -> None:
    words = ["--gpu", "x", "--", "--help", "", "a b", "$HOME", "x.cu"]
    for separator in [[], ["--"]]:
        assert nogpu.run("--stats", *separator, "printf", "%s\n", *words).stdout.splitlines() == words


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["run", "--gpu", "h1000", "true"], 2, ", ".join(GPUS)),
        (["env", "--gpu=h1000"], 2, "unknown GPU 'h1000'"),
        (["run", "--driver", "470", "true"], 2, "580, 590"),
        (["run", "--engine", "fast", "true"], 2, "auto, exact, vector"),
        (["run", "--threads", "0", "true"], 2, "NOGPU_THREADS must be a number"),
        (["run", "--colour", "true"], 2, "--colour"),
        (["run", "--gpu"], 2, "--gpu"),
        (["run"], 2, "needs a .cu file or a command"),
        (["run", "absent.cu"], 2, "no file 'absent.cu'"),
        (["run", "./absent"], 127, "cannot run './absent'"),
        (["run", "/"], 126, "cannot run '/'"),
        (["walk"], 2, "walk"),
    ],
)
def test_bad_input_is_named(nogpu: Nogpu, words: list[str], status: int, message: str) -> None:
    result = nogpu(*words, status=status)
    assert result.stdout == ""
    assert result.stderr.startswith("nogpu: ")
    assert message in result.stderr


def test_options_set_their_variables(nogpu: Nogpu) -> None:
    options = {"gpu": "t4", "gpus": "2", "driver": "595", "engine": "exact", "threads": "3", "timeout": "1.5"}
    words = [f"--{name}={value}" for name, value in options.items()]
    variables = [f"NOGPU_{name.upper()}" for name in [*options, "stats"]]
    result = nogpu.run(*words, "--stats", "printenv", *variables, env={"NOGPU_GPU": "b200"})
    assert result.stdout.split() == [*options.values(), "1"]


def test_nested_runs_inherit_and_add_nothing(nogpu: Nogpu) -> None:
    show = ["printenv", "PATH", "LD_LIBRARY_PATH", "NOGPU_GPU", "NOGPU_GPUS"]
    nested = nogpu.run("--gpu=t4", "--gpus=2", nogpu.path, "run", "--gpus=3", *show)
    assert nested.stdout == nogpu.run("--gpu=t4", "--gpus=3", *show).stdout


def test_env_gives_what_run_sets(nogpu: Nogpu) -> None:
    awkward = {"LD_LIBRARY_PATH": "/it's $(here) `too`"}
    variables = json.loads(nogpu("env", "--gpu=t4", "--json", env=awkward).stdout)
    expected = nogpu.run("--gpu=t4", "printenv", *variables, env=awkward).stdout
    script = 'eval "$("$0" env --gpu t4)"; printenv "$@"'
    assert nogpu.execute("sh", "-c", script, nogpu.path, *variables, env=awkward).stdout == expected
    assert list(variables.values()) == expected.splitlines()


def test_gpus(nogpu: Nogpu) -> None:
    assert [line.split()[0] for line in nogpu("gpus").stdout.splitlines()[1:]] == GPUS
    h100 = json.loads(nogpu("gpus", "--json").stdout)[GPUS.index("h100")]
    assert (h100["compute_capability"], h100["sm_count"]) == ("9.0", 132)


def test_sources_compile_once_until_an_input_changes(nogpu: Nogpu) -> None:
    header = nogpu.write("my folder/the value.h", "#define VALUE 1")
    source = nogpu.write("my folder/my echo.cu", ECHO)
    assert nogpu.run(source, "--", "a b", "-o", status=2).stdout == "1[a b][-o]"
    first = cached_programs(nogpu)
    assert nogpu.run(source).stdout == "1"
    assert len(first) == 1
    assert cached_programs(nogpu) == first

    before = header.stat()
    header.write_text("#define VALUE 2")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert nogpu.run(source).stdout == "2"


def test_headers_of_device_code_and_libraries_are_inputs(nogpu: Nogpu) -> None:
    def make_library(value: int) -> None:
        nogpu.execute("g++", "-c", nogpu.write("value.cpp", f"int value() {{ return {value}; }}"))
        nogpu.execute("ar", "rcs", "my libraries/libvalue.a", "value.o")

    nogpu.write("my libraries/device.h", "")
    text = '#ifdef __CUDA_ARCH__\n#include "device.h"\n#endif\nint value(); int main() { return value(); }'
    nogpu.write("a.cu", text)
    words = ["a.cu", "-Imy libraries", "-Lmy libraries", "-lvalue"]
    for value in [3, 4]:
        make_library(value)
        nogpu.run(*words, status=value)
    nogpu.write("my libraries/device.h", "#error edited")
    assert "edited" in nogpu.run(*words, status=1).stderr


def test_options_that_make_no_program_are_refused(nogpu: Nogpu) -> None:
    assert "nogpu nvcc" in nogpu.run(nogpu.write("a.cu", ""), "-c", status=2).stderr


def test_clearing_the_cache_spares_other_files(nogpu: Nogpu) -> None:
    kernel = nogpu.write("cache/kernels/a", "12345")
    other = nogpu.write("cache/notes.txt", "mine")
    report = json.loads(nogpu("cache", "--json").stdout)
    assert (report["directory"], report["kernels"]) == (str(nogpu.cache), {"files": 1, "bytes": 5})
    assert json.loads(nogpu("cache", "clear", "--json").stdout)["removed_bytes"] == 5
    assert other.exists()
    assert not kernel.exists()


def test_the_example_runs_from_a_copy_in_a_path_with_spaces(nogpu: Nogpu) -> None:
    copy = nogpu.folder / "my tools"
    for folder in ["bin", "cuda", "lib"]:
        shutil.copytree(nogpu.path.parents[1] / folder, copy / folder, symlinks=True)
    example = Path(__file__).parents[2] / "examples/mandelbrot.cu"
    *picture, caption = nogpu.execute(copy / "bin/nogpu", "run", example).stdout.splitlines()
    assert "H100" in caption
    # The set covers the real axis from -2 to 0.25, and nothing near the picture's corner.
    assert "@" * 25 in picture[len(picture) // 2]
    assert picture[0].startswith(" ")
