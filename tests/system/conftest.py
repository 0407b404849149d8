"""Fixtures for the tests that drive the built `nogpu` command as a user would."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("NOGPU_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))
TIMEOUT_SECONDS = 600

Argument = str | Path
Result = subprocess.CompletedProcess[str]


class Nogpu:
    """The command, working in one folder. A call that exits with another `status` fails the test."""

    path = BUILD / "bin" / "nogpu"
    toolkit = (BUILD / "cuda" / "libexec" / "toolkit").resolve()

    def __init__(self, folder: Path, cache: Path) -> None:
        self.folder = folder
        self.cache = cache
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("NOGPU_", "MAKE"))
        }
        self.environment = inherited | {"NOGPU_CACHE_DIR": str(cache)}

    def execute(
        self, *command: Argument, status: int | None = 0, env: Mapping[str, str] = {}, stdin: str = ""
    ) -> Result:
        """Runs any command, outside nogpu. `status=None` accepts every exit status."""
        if Path(command[0]).is_relative_to(self.toolkit):
            env = {**env, "LD_PRELOAD": ""}  # NVIDIA's tools crash under the sanitizer of `make test-asan`
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment | dict(env),
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        assert status in (None, result.returncode), (
            f"{command} gave {result.returncode}\n{result.stdout}{result.stderr}"
        )
        return result

    def __call__(
        self, *arguments: Argument, status: int | None = 0, env: Mapping[str, str] = {}, stdin: str = ""
    ) -> Result:
        """Runs `nogpu ARGUMENTS`."""
        return self.execute(self.path, *arguments, status=status, env=env, stdin=stdin)

    def run(self, *arguments: Argument, status: int | None = 0, env: Mapping[str, str] = {}) -> Result:
        """Runs `nogpu run ARGUMENTS`."""
        return self("run", *arguments, status=status, env=env)

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def build(self, source: str | Path, *flags: Argument, name: str = "program") -> Path:
        """Builds CUDA text or a file with `nogpu nvcc`; without flags, for sm_90 with line information."""
        file = source if isinstance(source, Path) else self.write(f"{name}.cu", source)
        self("nvcc", file, *(flags or ("-arch=sm_90", "-lineinfo")), "-o", name)
        return self.folder / name


@pytest.fixture
def nogpu(tmp_path: Path) -> Nogpu:
    """An empty folder and an empty cache for one test."""
    return Nogpu(tmp_path, tmp_path / "cache")


@pytest.fixture(scope="module")
def module_nogpu(tmp_path_factory: pytest.TempPathFactory) -> Nogpu:
    """For fixtures that build a program once for all the tests of a file."""
    folder = tmp_path_factory.mktemp("module")
    return Nogpu(folder, folder / "cache")


@pytest.fixture(params=["exact", "vector"])
def engine(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="session")
def mps_client(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("mps")
    source = Path(__file__).with_name("mps_client.cu")
    return Nogpu(folder, folder / "cache").build(source, "-arch=sm_80", "-std=c++20", "-lcuda")


@pytest.fixture
def mps(nogpu: Nogpu, mps_client: Path):
    from mps_daemon import Mps  # which imports this file

    daemon = Mps(nogpu, mps_client)
    yield daemon
    daemon.close()
