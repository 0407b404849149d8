"""The pytest plug-in: `--nogpu`, and markers that name the machine a test runs on."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from pathlib import Path

import pytest

from . import worker
from .machines import MARKERS, Machines

RESTARTED = "NOGPU_PYTEST_RESTARTED"


def active_command() -> Path | None:
    """The nogpu that this process runs under."""
    for folder in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep):
        if folder and os.path.exists(os.path.join(folder, "libnogpu-compiler.so")):
            return Path(folder).parent / "bin/nogpu"
    return None


def own_command() -> Path:
    """The nogpu that this file came with: in a prefix, or else in a build tree."""
    folders = Path(__file__).resolve().parents
    for command in [*(folder / "lib/nogpu/bin/nogpu" for folder in folders), folders[2] / "bin/nogpu"]:
        if os.path.exists(command):
            return command
    raise pytest.UsageError("--nogpu cannot find the nogpu command; install nogpu again")


def restart_under_nogpu(config: pytest.Config) -> None:
    """The loader reads its library path only when a process starts."""
    if os.environ.get(RESTARTED):
        raise pytest.UsageError("--nogpu cannot take over while NOGPU_REAL asks for the real GPU")
    is_main_program = Path(sys.argv[0]).stem in ("pytest", "py.test") or sys.argv[0].endswith(
        os.path.join("pytest", "__main__.py")
    )
    if not is_main_program:
        raise pytest.UsageError("--nogpu cannot restart a program that calls pytest; use `nogpu run PROGRAM`")
    command = str(own_command())
    os.execve(
        command, [command, "run", "--", sys.executable, *sys.orig_argv[1:]], os.environ | {RESTARTED: "1"}
    )


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("nogpu").addoption(
        "--nogpu", action="store_true", help="run CUDA on the CPU, as under `nogpu run`"
    )


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """Comes before output is captured, and before a conftest.py can load CUDA."""
    if early_config.known_args_namespace.nogpu and active_command() is None:
        restart_under_nogpu(early_config)
    os.environ.pop(RESTARTED, None)
    worker.start_if_asked(early_config)
    yield


def pytest_configure(config: pytest.Config) -> None:
    for name, marker in MARKERS.items():
        config.addinivalue_line("markers", f"{name}({marker.usage}): {marker.purpose}, under --nogpu")
    command = active_command()
    if config.getoption("nogpu") and command and not config.pluginmanager.has_plugin(worker.NAME):
        config.pluginmanager.register(Machines(config, command))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    for name, marker in MARKERS.items():
        mark = metafunc.definition.get_closest_marker(name)
        if mark is None or (len(mark.args) < 2 and name not in metafunc.fixturenames):
            continue
        if name not in metafunc.fixturenames:
            metafunc.fixturenames.append(name)
        metafunc.parametrize(name, mark.args, ids=[marker.label.format(value) for value in mark.args])


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        for mark in filter(None, map(item.get_closest_marker, MARKERS)):
            if mark.kwargs or not mark.args:
                raise pytest.UsageError(f"{item.nodeid}: write {mark.name}({MARKERS[mark.name].usage})")
            if not config.getoption("nogpu"):
                item.add_marker(pytest.mark.skip(reason=f"{mark.name} needs --nogpu"))
