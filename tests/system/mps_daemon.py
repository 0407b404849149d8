"""A real MPS daemon in folders of its own, and client processes to steer."""

import contextlib
import csv
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from conftest import Argument, Nogpu, Result

CONTROL = "nvidia-cuda-mps-control"
PATIENCE_SECONDS = 60
H100_SMS = set(range(132))
H100_MIB = 81007
USABLE_MIB = 81006  # in whole pages
PERCENTAGE = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
UID = os.geteuid()

OUT_OF_MEMORY = 2
ILLEGAL_ADDRESS = 700
CONNECTION_FAILED, RPC_FAILURE, NOT_READY, MAX_CLIENTS, MAX_CONNECTIONS, TERMINATED = range(805, 811)
BAD_CONFIGURATION = 915


def eventually(condition: Callable[[], object], seconds: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.005)


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Client:
    """A running mps_client.cu."""

    def __init__(self, nogpu: Nogpu, program: Path, variables: dict[str, str], errors: Path) -> None:
        self.errors = errors
        with errors.open("w") as file:
            self.process = subprocess.Popen(
                [nogpu.path, "run", program],
                env=nogpu.environment | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
                bufsize=0,
            )
        assert self.process.stdin is not None and self.process.stdout is not None
        self.input, self.output, self.pid = self.process.stdin, self.process.stdout, self.process.pid

    def tell(self, command: str) -> None:
        self.input.write(f"{command}\n".encode())

    def has_answered(self, seconds: float = 0) -> bool:
        return bool(select.select([self.output], [], [], seconds)[0])

    def answer(self) -> tuple[int, str]:
        assert self.has_answered(PATIENCE_SECONDS), "the client hangs"
        code, _, text = self.output.readline().decode().strip().partition(" ")
        assert code, self.errors.read_text()
        return int(code), text

    def status(self, command: str) -> int:
        self.tell(command)
        return self.answer()[0]

    def text(self, command: str) -> str:
        self.tell(command)
        code, text = self.answer()
        assert code == 0, f"{command} gave {code}\n{self.errors.read_text()}"
        return text

    def __call__(self, command: str) -> list[int]:
        return [int(word) for word in self.text(command).split()]

    def sms(self) -> set[int]:
        return set(self("sms"))

    def devices(self) -> list[list[str]]:
        """For each: its name, UUID, whether it has MPS, SM count and domain count."""
        return [device.strip().split(",") for device in self.text("devices").split(";")[:-1]]

    def await_rounds(self, more: int = 3) -> None:
        goal = self("rounds")[0] + more
        eventually(lambda: self("rounds")[0] >= goal)

    def leave(self) -> None:
        self.input.close()
        assert self.process.wait(PATIENCE_SECONDS) == 0, self.errors.read_text()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Mps:
    def __init__(self, nogpu: Nogpu, program: Path) -> None:
        self.nogpu = nogpu
        self.program = program
        self.pipes, self.logs = nogpu.folder / "pipes", nogpu.folder / "logs"
        self.clients: list[Client] = []
        self.pid: int | None = None
        inherited = {name: value for name, value in nogpu.environment.items() if not name.startswith("CUDA_")}
        nogpu.environment = inherited | {
            "CUDA_MPS_PIPE_DIRECTORY": str(self.pipes),
            "CUDA_MPS_LOG_DIRECTORY": str(self.logs),
            "NOGPU_LEDGER_DIR": str(nogpu.folder / "ledger"),
            "NOGPU_CACHE_DIR": str(program.parent / "cache"),
            "NOGPU_THREADS": "1",
        }

    def control(self, *words: Argument, status: int = 0, stdin: str = "", **variables: str) -> Result:
        return self.nogpu("run", CONTROL, *words, status=status, stdin=stdin, env=variables)

    def start(self, *options: Argument, **variables: str) -> str:
        printed = self.control("-d", *options, **variables).stdout
        self.pid = int((self.pipes / f"{CONTROL}.pid").read_text())
        return printed

    def start_v3(self, *commands: str) -> None:
        self.start("-p", "3")
        self.control(stdin="\n".join(commands))

    def __call__(self, command: str) -> str:
        return self.control(*command.split()).stdout.strip()

    def refusal(self, command: str) -> str:
        result = self.control(*command.split(), status=1)
        assert result.stdout == ""
        return result.stderr

    def rows(self, command: str) -> list[dict[str, str]]:
        return list(csv.DictReader(self(f"{command} --format=csv").splitlines()))

    def client_pids(self) -> set[int]:
        return {int(row["pid"]) for row in self.rows("client list")}

    def uuid(self, index: int = 0) -> str:
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return self.nogpu.run(*query).stdout.split()[index]

    def launch(self, route: str = "", **variables: str) -> Client:
        """Starts a client that has not yet called CUDA. `route` is SERVER or SERVER/NAMESPACE."""
        variables["CUDA_MPS_PIPE_DIRECTORY"] = str(self.pipes / route)
        errors = self.nogpu.folder / f"client-{len(self.clients)}.txt"
        self.clients.append(Client(self.nogpu, self.program, variables, errors))
        return self.clients[-1]

    def attach(self, route: str = "", **variables: str) -> Client:
        client = self.launch(route, **variables)
        client("init")
        return client

    def detach(self, client: Client) -> None:
        client.leave()
        eventually(lambda: client.pid not in self.client_pids())

    def signal(self, number: int) -> None:
        assert self.pid is not None
        os.kill(self.pid, number)

    def await_exit(self) -> None:
        eventually(lambda: self.pid is None or not is_running(self.pid))
        self.pid = None

    def close(self) -> None:
        for client in self.clients:
            client.kill()
            client.input.close()
            client.output.close()
        if self.pid is not None:
            with contextlib.suppress(ProcessLookupError):
                self.signal(signal.SIGKILL)


def partition(name: str, chunks: int, options: str = "") -> str:
    """The commands for a partition of server s, and a namespace of the same name that is bound to it."""
    return f"""sm-partition create {name} --server=s --device=0 --chunks={chunks} {options}
        namespace create {name} --server=s
        namespace set {name} --server=s --device=0 --sm-partition={name}"""


def slices(mps: Mps) -> dict[str, dict[str, int]]:
    rows = mps.rows("scheduler list")
    return {row["server"]: {key: int(value) for key, value in row.items() if value.isdigit()} for row in rows}


def weighted_pair(mps: Mps, base: str = "long") -> tuple[Client, Client]:
    mps.start_v3(
        f"compute-policy set --timeslice={base}",
        *(
            f"server create {name}\nserver set {name} --timeslice-pct={weight}"
            for name, weight in [("a", 25), ("b", 75)]
        ),
    )
    return mps.attach("a"), mps.attach("b")


def borrower_and_lender(mps: Mps) -> Client:
    """Gives the borrower's client, which has 8 SMs and may borrow 120 from namespace s/lender."""
    mps.start_v3(
        "server create s",
        partition("borrower", 1, "--max-chunks=unlimited"),
        partition("lender", 15, "--shareable=true"),
    )
    return mps.attach("s/borrower")
