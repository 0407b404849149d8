"""Sends each marked test to a worker for its machine, since a process keeps the one that it began with."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from .worker import Worker


class Marker(NamedTuple):
    option: str
    label: str  # in a test's name
    usage: str
    purpose: str


MARKERS = {
    "nogpu_gpu": Marker("--gpu", "{}", "NAME, ...", "run on each of these GPUs"),
    "nogpu_gpus": Marker("--gpus", "x{}", "COUNT, ...", "run with each of these numbers of GPUs"),
    "nogpu_driver": Marker("--driver", "driver{}", "BRANCH, ...", "run on each of these drivers"),
}


def machine_of(item: pytest.Item) -> tuple[str, ...]:
    """Options for `nogpu run`; none for a test with no marker."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    options = []
    for name, marker in MARKERS.items():
        if mark := item.get_closest_marker(name):
            if len(mark.args) > 1 and name not in parameters:
                raise pytest.UsageError(f"{item.nodeid} cannot have parameters, so {name} takes one value")
            options.append(f"{marker.option}={parameters.get(name, mark.args[0])}")
    return tuple(options)


class Machines:
    def __init__(self, config: pytest.Config, command: Path) -> None:
        self.config = config
        self.command = command
        self.environment = dict(os.environ)  # before fixtures change it
        self.workers: dict[tuple[str, ...], Worker] = {}

    def run(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        machine = machine_of(item)
        if machine not in self.workers:
            self.workers[machine] = Worker(self.config, [self.command, "run", *machine], self.environment)
        follows = nextitem is not None and machine_of(nextitem) == machine
        try:
            for report in self.workers[machine].run(item, nextitem if follows else None):
                if report.when == "teardown" and self.config.getoption("capture") == "no":
                    sys.stdout.write(report.capstdout)
                    sys.stderr.write(report.capstderr)
                item.ihook.pytest_runtest_logreport(report=report)
        except BaseException:
            self.workers.pop(machine).stop(at_once=True)
            raise

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not machine_of(item):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        stops = (KeyboardInterrupt, pytest.exit.Exception)
        calls = [
            pytest.CallInfo.from_call(lambda: self.run(item, nextitem), "call", stops),
            # This process still holds the fixtures that the test before shares with this one.
            pytest.CallInfo.from_call(
                lambda: item.session._setupstate.teardown_exact(nextitem), "teardown", stops
            ),
        ]
        # A test whose worker died has had no report of its teardown.
        for call in calls if calls[0].excinfo else [call for call in calls if call.excinfo]:
            item.ihook.pytest_runtest_logreport(report=pytest.TestReport.from_item_and_call(item, call))
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        while self.workers:
            self.workers.popitem()[1].stop()
