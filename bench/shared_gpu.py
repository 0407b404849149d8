"""Measures MPS: weights, its cost to a lone client, and the scenario in which borrowed SMs are reclaimed."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from programs import NOGPU, build

Span = tuple[float, float]

CONTROL = [str(NOGPU), "run", "nvidia-cuda-mps-control"]
LONE_WORK = ["A compute kernel", "1,000 small launches, each waited for", "Copies", "100 mallocs and frees"]
WEIGHT_REPEATS, LONE_REPEATS = 7, 15
BURSTS, BURST_SECONDS, QUIET_SECONDS = 8, 0.4, 0.4


class Job:
    """A client that has started, and calls CUDA only once it is told to go."""

    def __init__(self, environment: dict[str, str], role: str, seconds: float) -> None:
        command = [str(NOGPU), "run", str(build("sharing")), role, str(seconds)]
        with tempfile.NamedTemporaryFile(dir=environment["CUDA_MPS_LOG_DIRECTORY"], delete=False) as file:
            self.output = Path(file.name)
            self.process = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=file)

    def go(self) -> "Job":
        assert self.process.stdin is not None
        self.process.stdin.close()
        return self

    def result(self) -> list[float]:
        if self.process.wait() != 0:
            raise subprocess.CalledProcessError(self.process.returncode, self.process.args)
        return [float(word) for word in self.output.read_text().split()]


class Daemon:
    def __init__(self, folder: str) -> None:
        self.pipes = Path(folder, "pipes")
        self.environment = os.environ | {
            "CUDA_MPS_PIPE_DIRECTORY": str(self.pipes),
            "CUDA_MPS_LOG_DIRECTORY": folder,
            "NOGPU_CACHE_DIR": f"{folder}/cache",
            "NOGPU_ENGINE": "vector",
        }

    def job(self, route: str, role: str, seconds: float, **variables: str) -> Job:
        """`route` is SERVER or SERVER/NAMESPACE. Where there is none such, the job runs without MPS."""
        return Job(
            self.environment | variables | {"CUDA_MPS_PIPE_DIRECTORY": str(self.pipes / route)}, role, seconds
        )


@contextlib.contextmanager
def daemon(script: str) -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory() as folder:
        mps = Daemon(folder)
        mps.job("none", "compute", 0.1).go().result()  # fills the kernel cache
        # In the foreground, it keeps this process's scheduling priority.
        command = [*CONTROL, "-f", "-p", "3"]
        with subprocess.Popen(command, env=mps.environment, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout is not None
                process.stdout.readline()  # it listens
                subprocess.run(
                    CONTROL, env=mps.environment, input=script.encode(), stdout=subprocess.DEVNULL, check=True
                )
                yield mps
            finally:
                process.terminate()


def weighted_work(base: str) -> list[float]:
    """For each run, the work of a server weighted 75 over that of one weighted 25, while both are busy."""
    script = f"""compute-policy set --timeslice={base}
        server create light
        server create heavy
        server set light --timeslice-pct=25
        server set heavy --timeslice-pct=75"""
    runs = []
    with daemon(script) as mps:
        for _ in range(WEIGHT_REPEATS):
            jobs = [mps.job(server, "compute", 1.5).go() for server in ["light", "heavy"]]
            ends = [job.result() for job in jobs]
            first, last = max(times[0] for times in ends), min(times[-1] for times in ends)
            light, heavy = (sum(first < end <= last for end in times) for times in ends)
            runs.append(heavy / light)
    return runs


def lone_client() -> dict[str, tuple[float, float]]:
    """Seconds without MPS and with it: the best of runs made in turns."""
    with daemon("server create s") as mps:
        runs = [
            [mps.job(route, "time", 0.1).go().result() for route in ["none", "s"]]
            for _ in range(LONE_REPEATS)
        ]
    return {
        name: (min(run[0][kind] for run in runs), min(run[1][kind] for run in runs))
        for kind, name in enumerate(LONE_WORK)
    }


@dataclass
class Timeline:
    """Seconds from the start."""

    reclaims: list[Span] = field(default_factory=list)  # from an online client's cuInit to its first answer
    attaches: list[Span] = field(default_factory=list)  # its cuInit alone
    bursts: list[Span] = field(default_factory=list)
    requests: list[Span] = field(default_factory=list)
    batches: list[float] = field(default_factory=list)
    copies: list[float] = field(default_factory=list)

    def latencies(self, during: list[Span] | None = None) -> list[float]:
        return [
            end - start
            for start, end in self.requests
            if during is None or any(first <= start < last for first, last in during)
        ]

    def batch_rate(self, during: list[Span]) -> float:
        ended = sum(first <= end < last for end in self.batches for first, last in during)
        return ended / sum(last - first for first, last in during)

    def pauses(self) -> list[Span]:
        return [(before[1], after[0]) for before, after in zip(self.bursts, self.bursts[1:], strict=False)]


def scenario(borrows: bool) -> Timeline:
    """A background job runs throughout. An online client attaches for each burst of requests, and a
    copy-heavy one for every other burst and the pause after it."""
    partitions = {
        "background": f"--chunks=3 --max-chunks={'unlimited' if borrows else 0}",
        "online": "--chunks=12 --shareable=true",
        "copies": "--chunks=1 --shareable=true",
    }
    script = "server create gpu" + "".join(
        f"""
        sm-partition create {name} --server=gpu --device=0 {options}
        namespace create {name} --server=gpu
        namespace set {name} --server=gpu --device=0 --sm-partition={name}"""
        for name, options in partitions.items()
    )
    period = BURST_SECONDS + QUIET_SECONDS
    with daemon(script) as mps:
        background = mps.job("gpu/background", "compute", BURSTS * period + QUIET_SECONDS)
        online = [mps.job("gpu/online", "serve", BURST_SECONDS) for _ in range(BURSTS)]
        copiers = [mps.job("gpu/copies", "copy", period, NOGPU_THREADS="1") for _ in range(BURSTS // 2)]
        time.sleep(0.5)  # they load
        start = time.monotonic()
        background.go()
        for index, job in enumerate(online):
            time.sleep(max(0, start + QUIET_SECONDS + index * period - time.monotonic()))
            job.go()
            if index % 2 == 0:
                copiers[index // 2].go()
        timeline = Timeline(
            batches=[end - start for end in background.result()],
            copies=[end - start for job in copiers for end in job.result()],
        )
        for job in online:
            times = [moment - start for moment in job.result()]
            attach, *requests = zip(times[::2], times[1::2], strict=True)
            timeline.attaches.append(attach)
            timeline.reclaims.append((attach[0], requests[0][1]))
            timeline.bursts.append((attach[0], requests[-1][1]))
            timeline.requests += requests
    return timeline
