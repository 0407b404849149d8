"""--help, completions, and progress on a terminal."""

import os
import pty
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def commands(nogpu, *words):
    listed = nogpu(*words, "--help").stdout.partition("Subcommands:\n")[2].partition("\n\n")[0]
    yield words
    for name in re.findall(r"^  (\w+)", listed, re.MULTILINE):
        yield from commands(nogpu, *words, name)


def test_every_command_has_examples_and_they_run(nogpu):
    nogpu.write("saxpy.cu", (ROOT / "examples/saxpy.cu").read_text())
    nogpu.write("app.cu", (ROOT / "examples/saxpy.cu").read_text())
    nogpu.write("app.py", "import ctypes\nassert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0")
    nogpu.write("Makefile", "test:\n\t./app\n")
    nogpu("nvcc", "app.cu", "-arch=sm_90", "-o", "app")
    for record in ["old.json", "new.json"]:
        nogpu.run("--record", record, "./app")
    every = list(commands(nogpu))
    assert {("run",), ("cache", "clear"), ("matrix",)} < set(every)
    path = os.pathsep.join([str(nogpu.path.parent), str(ROOT / "build/venv/bin"), os.environ["PATH"]])
    for words in every:
        examples = re.findall(r"^  (nogpu .*)", nogpu(*words, "--help").stdout.split("Examples:\n")[-1], re.M)
        assert examples, words
        for example in examples:
            assert shlex.split(example)[1 : 1 + len(words)] == list(words)
            nogpu.execute("bash", "-c", example, env={"PATH": path})


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("nogpu com", ["compare", "completion"]),
        ("nogpu cache c", ["clear"]),
        ("nogpu run --gp", ["--gpu", "--gpus"]),
        ("nogpu run --gpu r", ["rtx4090", "rtx5090", "rubin"]),
        ("nogpu matrix --gpu=t4,b", ["t4,b200"]),
        ("nogpu run ./app --gp", []),
    ],
)
def test_bash_completes(nogpu, line, expected):
    script = """eval "$("$0" completion bash)"; compopt() { :; }
        COMP_LINE=$1 COMP_POINT=${#1}; _nogpu "$0" "${1##*[ =]}"; echo "${COMPREPLY[@]}" """
    assert sorted(nogpu.execute("bash", "-c", script, nogpu.path, line).stdout.split()) == expected


COMPLETED = [
    ("nogpu doc", "nogpu doctor"),
    ("nogpu run --gpu ru", "nogpu run --gpu rubin"),
    ("nogpu matrix --gpu=t4,b", "nogpu matrix --gpu=t4,b200"),
    ("nogpu run saxp", "nogpu run saxpy.cu"),
]


@pytest.mark.parametrize(("line", "expected"), COMPLETED)
def test_fish_completes(nogpu, line, expected):
    nogpu.write("saxpy.cu", "")
    script = "nogpu completion fish | source; complete --do-complete $argv[1]"
    env = {"PATH": f"{nogpu.path.parent}:{os.environ['PATH']}", "HOME": str(nogpu.folder)}
    offered = nogpu.execute("fish", "--no-config", "-c", script, line, env=env).stdout.splitlines()
    assert {each.split("\t")[0] for each in offered} == {expected.split()[-1]}


@pytest.mark.parametrize(("line", "expected"), COMPLETED)
def test_zsh_completes(nogpu, line, expected):
    """Zsh completes only on a terminal. The line is saved, and not run."""
    nogpu.write("saxpy.cu", "")
    nogpu.write(
        ".zshrc",
        """autoload compinit; compinit -D -u; eval "$(nogpu completion zsh)"
        accept-line() { print -r -- $BUFFER >line; exit }; zle -N accept-line; PS1=ready""",
    )
    script = "zmodload zsh/zpty; zpty z zsh -di; zpty -r z _ '*ready*'; zpty -w z $1$'\\t'; zpty -r z"
    env = {"PATH": f"{nogpu.path.parent}:{os.environ['PATH']}", "ZDOTDIR": str(nogpu.folder)}
    nogpu.execute("zsh", "-fc", script, "zsh", line, env=env, status=None)
    assert (nogpu.folder / "line").read_text().strip() == expected


def test_an_unknown_shell_is_refused(nogpu):
    assert "choose from: bash, zsh, fish" in nogpu("completion", "csh", status=2).stderr


def on_a_terminal(nogpu, *arguments):
    reader, terminal = pty.openpty()
    with open(reader, "rb", buffering=0) as screen, open(terminal, "wb") as stderr:
        command = [nogpu.path, *arguments]
        subprocess.run(command, cwd=nogpu.folder, env=nogpu.environment, stderr=stderr, check=True)
        os.set_blocking(reader, False)
        return (screen.read(1 << 16) or b"").decode()


def test_a_matrix_shows_progress_only_on_a_terminal(nogpu):
    matrix = ["matrix", "--gpu", "t4,h100", "--driver", "620", "true"]
    assert "[2/2] h100" in on_a_terminal(nogpu, *matrix)
    assert "[2/2]" not in nogpu(*matrix).stderr


def test_a_long_compilation_shows_progress(nogpu):
    nogpu.write("slow.cu", "int main() {}")
    nogpu.write("g++", '#!/bin/sh\n[ -e slept ] || { touch slept; sleep 3; }\nexec g++ "$@"').chmod(0o755)
    assert "compiling slow.cu (2 s)" in on_a_terminal(nogpu, "run", "slow.cu", "-ccbin", nogpu.folder / "g++")
