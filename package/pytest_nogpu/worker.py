"""A second pytest with the same arguments, which runs the tests that it is sent and returns their reports.

Each message is a line of JSON. A request names a test and the next one; the answer is reports, then null.
"""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, cast

import pytest

NAME = "nogpu-worker"
VARIABLE = "NOGPU_PYTEST_WORKER"


def key_of(item: pytest.Item) -> str:
    """Not the node ID, which pytest-xdist may change."""
    return "::".join([str(item.path), *(node.name for node in item.listchain())])


def send(channel: IO[str], message: Any) -> None:
    print(json.dumps(message, default=repr), file=channel, flush=True)


class Worker:
    """The sending end."""

    def __init__(
        self, config: pytest.Config, run: Sequence[str | Path], environment: Mapping[str, str]
    ) -> None:
        self.config = config
        self.folder = tempfile.TemporaryDirectory(prefix="nogpu-pytest-")
        self.log = Path(self.folder.name, "log")
        self.socket, theirs = socket.socketpair()
        with theirs, self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*run, "--", sys.executable, "-m", "pytest", *map(str, config.invocation_params.args)],
                cwd=config.invocation_params.dir,
                env={**environment, VARIABLE: json.dumps([theirs.fileno(), self.folder.name])},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def run(self, item: pytest.Item, nextitem: pytest.Item | None) -> Iterator[pytest.TestReport]:
        try:
            with self.socket.makefile("w") as requests:
                send(requests, [key_of(item), nextitem and key_of(nextitem)])
            with self.socket.makefile("r") as answers:
                for line in answers:
                    if (data := json.loads(line)) is None:
                        return
                    report = self.config.hook.pytest_report_from_serializable(config=self.config, data=data)
                    report.nodeid = item.nodeid
                    if isinstance(report.longrepr, list):  # a skip's place and reason
                        report.longrepr = tuple(report.longrepr)
                    yield report
        except ConnectionError:
            pass
        status = self.process.wait()
        output = self.log.read_text(errors="replace")
        pytest.fail(
            f"the process for this test's machine ended with status {status}:\n{output}", pytrace=False
        )

    def stop(self, at_once: bool = False) -> None:
        self.socket.close()
        if at_once:
            self.process.kill()
        self.process.wait()
        self.folder.cleanup()


class Service:
    """The receiving end, as a plug-in of the second pytest."""

    def __init__(self, config: pytest.Config, descriptor: int, folder: str) -> None:
        self.config = config
        self.folder = folder
        self.socket = socket.socket(fileno=descriptor)
        self.socket.set_inheritable(False)
        self.answers = self.socket.makefile("w")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self) -> Generator[None, None, None]:
        """Leaves reports, the temporary folder, the terminal and the choice of tests to the first pytest."""
        vars(self.config.option).update(
            basetemp=os.path.join(self.folder, "tmp"),
            xmlpath=None,
            numprocesses=0,
            maxfail=0,
            **dict.fromkeys(["usepdb", "trace", "lf", "stepwise", "cacheclear"], False),
        )
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        # With no cache, the results of this part of the tests cannot pass for those of all.
        for plugin in ["lfplugin", "nfplugin"]:
            self.config.pluginmanager.set_blocked(plugin)
        items = {key_of(item): item for item in session.items}
        with self.socket.makefile("r") as requests:
            for key, next_key in map(json.loads, requests):
                if key not in items:
                    pytest.exit(f"{key} is not among the tests that were collected on this machine")
                # The session in place of a next test keeps the session's fixtures.
                nextitem = items.get(next_key, cast(pytest.Item, session))
                self.config.hook.pytest_runtest_protocol(item=items[key], nextitem=nextitem)
                send(self.answers, None)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        send(self.answers, self.config.hook.pytest_report_to_serializable(config=self.config, report=report))


def start_if_asked(config: pytest.Config) -> None:
    # Removed, so that a pytest that a test starts is an ordinary one.
    if request := os.environ.pop(VARIABLE, None):
        config.known_args_namespace.capture = "fd"  # output travels in the reports
        config.pluginmanager.register(Service(config, *json.loads(request)), NAME)
