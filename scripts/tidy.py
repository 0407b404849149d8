"""Runs clang-tidy in parallel, and skips files whose inputs are unchanged since a clean run."""

import functools
import hashlib
import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
CLEAN_RUNS = BUILD / "tidy-clean"
# Version 22 does not walk system headers, which makes it several times faster than 19.
TIDY = "clang-tidy-22"
CHECKS_FROM = "clang-tidy-19"
COMPILER = "clang++-19"
PRECOMPILED_HEADER = r" -Xclang -include(-pch)? -Xclang \S+"


@dataclass
class Unit:
    source: Path
    flags: list[str]


def cpp_units() -> dict[Path, Unit]:
    units = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(re.sub(PRECOMPILED_HEADER, "", entry["command"]))
        source = Path(entry["file"]).resolve()
        units[source] = Unit(source, words[1 : words.index("-o")])
    return units


def cuda_unit(source: Path) -> Unit:
    """Clang reads the host's side of a CUDA program, which includes the bodies of its kernels."""
    # Clang's own CUDA headers include two that the toolkit does not have.
    blanks = BUILD / "tidy-include"
    blanks.mkdir(exist_ok=True)
    for header in ["texture_fetch_functions.h", "curand_mtgp32_kernel.h"]:
        (blanks / header).touch()
    view = BUILD / "cuda"
    language = ["-xcuda", "--cuda-host-only", "-nocudalib", f"--cuda-path={view}", "-std=c++20", "-w"]
    if "this_cluster" in source.read_text():
        language.append("-D_CG_CLUSTER_INTRINSICS_AVAILABLE")
    if "ptx::fabric" in source.read_text():
        # CCCL hides newer instructions from Clang, which here need not compile them.
        newest = blanks / "newest_ptx.h"
        newest.write_text("#include <cuda/std/__cccl/ptx_isa.h>\n#define __cccl_ptx_isa 950ULL\n")
        language += ["-include", str(newest)]
    if "-rdc=true" in source.read_text().partition("\n")[0]:
        language.append("-fgpu-rdc")
    # Named outright, or another toolkit's headers in /usr/local/include would come first.
    folders = [view / "include", view / "include" / "cccl", blanks]
    if "<mpi.h>" in source.read_text():
        folders += map(Path, subprocess.check_output(["mpicxx", "--showme:incdirs"], text=True).split())
    return Unit(source, [*language, *(f"-isystem{folder}" for folder in folders)])


@functools.cache
def digest(file: str) -> bytes:
    return hashlib.sha256((BUILD / file).read_bytes()).digest()


def fingerprint(unit: Unit) -> str:
    scan = [COMPILER, *unit.flags, "-M", "-MT", "rule", str(unit.source)]
    rule = subprocess.run(scan, cwd=BUILD, capture_output=True, text=True, check=False).stdout
    inputs = shlex.split(rule.replace("\\\n", " "))[1:]
    settings = [
        str(folder / ".clang-tidy") for folder in unit.source.parents if (folder / ".clang-tidy").exists()
    ]
    contents = b"".join(digest(file) for file in [str(unit.source), *inputs, *settings])
    return hashlib.sha256(repr(unit).replace(str(ROOT), "").encode() + contents).hexdigest()


@functools.cache
def tidy_command() -> list[str]:
    """The newer version, held to the checks that the older one runs."""
    listing = subprocess.check_output([CHECKS_FROM, "--list-checks"], cwd=ROOT, text=True)
    checks = [line.strip() for line in listing.splitlines()[1:] if line]
    return [TIDY, f"--checks=-*,{','.join(checks)}"]


def is_clean(unit: Unit) -> bool:
    record = CLEAN_RUNS / fingerprint(unit)
    if record.exists():
        return True
    command = [*tidy_command(), "--quiet", str(unit.source), "--", *unit.flags]
    result = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=False)
    print(f"  {unit.source.relative_to(ROOT)}", flush=True)
    if result.returncode == 0:
        record.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def check(files: list[Path], jobs: int) -> bool:
    CLEAN_RUNS.mkdir(exist_ok=True)
    known = cpp_units()
    units = [known[file] for file in files if file in known]
    # Clang cannot read Tile C++.
    cuda = [file for file in files if file.suffix == ".cu" and "<cuda_tile.h>" not in file.read_text()]
    units += map(cuda_unit, cuda)
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(is_clean, units))
    return all(results)
