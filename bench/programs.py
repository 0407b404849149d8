"""Builds and runs the benchmark programs."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build" / "bench"
NOGPU = ROOT / "build" / "bin" / "nogpu"
# They need different versions of hwloc, so each has its own environment.
PEERS = {"pocl": "pocl-cpu=7.1", "intel": "intel-opencl-rt=2026.2"}
MKL = "mkl==2026.2.2"

Row = dict[str, Any]


def build(name: str) -> Path:
    """A first line `// nvcc: FLAGS` in the source adds flags."""
    source, program = ROOT / "bench" / f"{name}.cu", FOLDER / name
    newest = max(path.stat().st_mtime for path in source.parent.rglob("*.[ch][upx]*"))
    if not program.exists() or program.stat().st_mtime < newest:
        print(f"Building {source.name}", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        own = source.read_text().splitlines()[0].partition("// nvcc:")[2]
        usual = [flag for flag in ["-arch=sm_90", "-std=c++20", "-O3"] if flag not in own]
        subprocess.run(
            [NOGPU, "nvcc", source, *usual, *shlex.split(own), "-o", program], cwd=ROOT, check=True
        )
    return program


def run(*command: str | Path, env: Mapping[str, str] = {}) -> str:
    return subprocess.check_output([NOGPU, "run", *command], env=os.environ | dict(env), text=True)


def rows(*command: str | Path, env: Mapping[str, str] = {}) -> dict[str, Row]:
    return {row["name"]: row for row in map(json.loads, run(*command, env=env).splitlines())}


def install_peers() -> dict[str, str]:
    """Gives the variables under which one process finds both OpenCL runtimes."""
    vendors = FOLDER / "vendors"
    vendors.mkdir(parents=True, exist_ok=True)
    for name, package in PEERS.items():
        if not (FOLDER / name).exists():
            conda = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
            if conda is None:
                sys.exit(
                    f"The benchmark takes {package} from conda-forge: install micromamba, mamba or conda."
                )
            print(f"Will install from conda-forge into {FOLDER / name}: {package}", file=sys.stderr)
            subprocess.run(
                [conda, "create", "-qy", "-p", FOLDER / name, "-c", "conda-forge", package],
                stdout=sys.stderr,
                check=True,
            )
        for driver in (FOLDER / name / "etc" / "OpenCL" / "vendors").glob(f"{name}*.icd"):
            shutil.copy(driver, vendors)
    # Intel's runtime hides itself if the system's older libstdc++ is loaded first.
    libraries = str(FOLDER / "intel" / "lib")
    return {"OCL_ICD_VENDORS": str(vendors), "LD_LIBRARY_PATH": libraries, "POCL_KERNEL_CACHE": "0"}


def install_mkl() -> dict[str, str]:
    """Gives the variable that leads to it."""
    folder = FOLDER / "mkl"
    pattern = "**/libmkl_rt.so*"
    if not any(folder.glob(pattern)):
        print(f"Will install from PyPI into {folder}, under Intel's licence: {MKL}", file=sys.stderr)
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--ignore-installed"]
        subprocess.run([*pip, "--prefix", str(folder), MKL], stdout=sys.stderr, check=True)
    return {"MKL_LIBRARY": str(next(folder.glob(pattern)))}
