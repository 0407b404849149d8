"""Makes seeds with a build of nogpu, and runs its libFuzzer targets on them. A finding ends in crashes/."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
SYSTEM = HERE.parent / "system"
TARGETS = sorted(path.stem for path in HERE.glob("*.cpp"))

MPS_V3 = b"""command server create s
command sm-partition create a --server=s --device=0 --chunks=3 --max-chunks=unlimited
command sm-partition create b --server=s --device=0 --chunks=13 --shareable=true
command namespace create n --server=s
command namespace set n --server=s --device=0 --sm-partition=a
attach s n gpu=h100 CUDA_VISIBLE_DEVICES=0 CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=1G
busy 0 1
reserve 0 4096 1
use 0 4096 0
attach s default gpu=h100 CUDA_MPS_SM_PARTITION=b CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50
ack 1
fault 0 700
command client list
command scheduler list
leave
command server delete s
"""
MPS_V2 = b"""command set_default_active_thread_percentage 50
attach   gpu=h100 CUDA_MPS_CLIENT_PRIORITY=1
command get_server_list
command set_default_device_pinned_mem_limit 0 1G
command ps%20
command quit -t 1
"""
MPS_CONFIG = b"""schema_version = "1.0"
[compute_policy]
timeslice = "medium"
[features.memacct]
force_polling = true
[servers.s]
timeslice_pct = "40"
[[servers.s.devices]]
uuid = "0"
[[servers.s.devices.sm_partitions]]
name = "p"
chunks = 2
[servers.s.namespaces.n]
pinned_memory_limit = "2G"
"""


def compiled_seeds(build: Path, work: Path) -> dict[str, list[bytes]]:
    def run(*command: str | Path) -> None:
        environment = os.environ | {"NOGPU_CACHE_DIR": str(work / "cache")}
        subprocess.run([build / "bin" / "nogpu", *command], cwd=work, env=environment, check=True)

    def made(name: str, source: Path, *flags: str) -> bytes:
        run("nvcc", source, "-arch=sm_90", "-std=c++20", "-lineinfo", *flags, "-o", name)
        return (work / name).read_bytes()

    source = HERE / "seed.cu"
    containers = [
        made("a.cubin", source, "-cubin"),
        made("plain.fatbin", source, "-fatbin", "--no-compress"),
        made("lz4.fatbin", source, "-fatbin", "--compress-mode=speed"),
        made("a.o", source, "-dc"),
        made("a.a", work / "a.o", "-lib"),
        (SYSTEM / "stored" / "native-1.fatbin").read_bytes(),
    ]
    ptx = [made("a.ptx", source, "-ptx"), made("debug.ptx", source, "-ptx", "-G", "-rdc=true", "-w")]
    made("program", source)
    run("run", "--record", "run.json", "./program")
    records = [(work / "run.json").read_bytes(), (SYSTEM / "stored" / "record-1.json").read_bytes()]
    checksums = 64
    return {
        "ptx": [*ptx, b"\0".join(ptx)],
        "fatbin": containers,
        "tile": [made("a.tilebc", SYSTEM / "tile_cases.cu", "--enable-tile", "--tilebc")],
        "cache": [
            entry.read_bytes()[start:] for entry in work.glob("cache/kernels/*") for start in [0, checksums]
        ],
        "record": [*records, b"\0".join(records)],
    }


def write_seeds(build: Path, folder: Path) -> None:
    work = folder / "work"
    work.mkdir(parents=True, exist_ok=True)
    seeds = compiled_seeds(build, work) | {
        "mps": [MPS_V3, MPS_V2, MPS_CONFIG],
        "settings": [
            (SYSTEM / "stored" / "machine-1.toml").read_bytes(),
            b"version: 1\r\nrace/data: red*ce # why\n*: reduce.cu:12\n",
            b'-o \'a b\' "c\\"d" e\\ f\n',
        ],
    }
    for target in TARGETS:
        (folder / target).mkdir(exist_ok=True)
        for index, seed in enumerate(seeds[target]):
            (folder / target / f"seed-{index}").write_bytes(seed)


def fuzz(build: Path, folder: Path, target: str, options: list[str]) -> bool:
    """Inputs that once failed are in found/TARGET, and run first."""
    found = [path for path in [HERE / "found" / target] if path.exists()]
    # The largest allocation is a fatbin's claimed size, which is not touched unless the claim is true.
    limits = ["-timeout=20", "-rss_limit_mb=3000", "-malloc_limit_mb=2048", "-print_final_stats=1"]
    command = [build / "tests" / "fuzz" / f"fuzz_{target}", folder / target, *found, *limits, *options]
    log = folder / f"{target}.log"
    environment = os.environ | {"LD_PRELOAD": ""}  # a target has its own copy of the sanitizer
    with log.open("w") as output:
        prefix = f"-artifact_prefix={folder}/crashes/{target}-"
        run = subprocess.run([*command, prefix], stdout=output, stderr=output, env=environment, check=False)
    passed = run.returncode == 0
    lines = log.read_text(errors="replace").splitlines()
    runs = [line.split()[-1] for line in lines if "number_of_executed_units" in line]
    print(
        f"{target}: {runs[0]} inputs" if passed else "\n".join([f"{target} FAILED", *lines[-60:]]), flush=True
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("folder", type=Path, help="for the corpora, the logs and crashes/")
    parser.add_argument("targets", nargs="*", default=TARGETS, help=f"any of {', '.join(TARGETS)}")
    parser.add_argument("--targets-in", type=Path, help="another build, whose targets are run")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=int, help="for each target; without it, a short run that repeats")
    given = parser.parse_args()
    build, folder = given.build.resolve(), given.folder.resolve()
    (folder / "crashes").mkdir(parents=True, exist_ok=True)
    write_seeds(build, folder)
    build = given.targets_in or build
    options = (
        [f"-max_total_time={given.seconds}"] if given.seconds else ["-seed=1", "-keep_seed=1", "-runs=20000"]
    )
    with ThreadPoolExecutor(given.jobs) as pool:
        return 0 if all(list(pool.map(lambda name: fuzz(build, folder, name, options), given.targets))) else 1


if __name__ == "__main__":
    sys.exit(main())
