"""Runs the benchmarks and prints their figures as Markdown. All times are CPU times."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import plot
import shared_gpu
from programs import FOLDER, NOGPU, ROOT, build, install_mkl, install_peers, rows, run

FIRST_KERNELS = 9  # those that are also compared with PoCL alone
COMPUTE_BOUND = ["sgemm", "nbody", "mandel", "tiledgemm"]
REPEATS = 5


def table(heading: Sequence[str], body: Iterable[Sequence[object]]) -> None:
    for line in [heading, ["---"] * len(heading), *body]:
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in line), "|")
    print(flush=True)


def kernels() -> None:
    program, peers = build("kernels"), install_peers()
    with tempfile.TemporaryDirectory() as cache:
        results = rows(program, ROOT / "bench" / "kernels.cl", env=peers | {"NOGPU_CACHE_DIR": cache})
        alone = {
            n: rows("--threads", n, program, "alone", *COMPUTE_BOUND, env={"NOGPU_CACHE_DIR": cache})
            for n in ["1", "2"]
        }
        timed_names = [name for name, row in results.items() if "nogpu_first_ms" in row]
        tenfold = rows(program, "tenfold", *timed_names, env={"NOGPU_CACHE_DIR": cache})
    timed = {name: results[name] for name in timed_names}
    ratios = {name: min(row["pocl_ms"], row["intel_ms"]) / row["nogpu_ms"] for name, row in timed.items()}
    columns = ["nogpu_ms", "pocl_ms", "intel_ms", "openmp_ms"]
    table(
        [
            "Kernel, ms",
            "nogpu",
            "PoCL",
            "Intel",
            "OpenMP",
            "Against the faster runtime",
            "At ten times the work",
        ],
        (
            [name, *(row[column] for column in columns), f"{ratios[name]:.2f}x", tenfold[name]["nogpu_ms"]]
            for name, row in timed.items()
        ),
    )
    (FOLDER / "performance.svg").write_text(
        plot.bars("nogpu against the faster of PoCL and Intel's runtime, on a CPU", ratios)
    )

    def median_first(who: str) -> str:
        return f"{statistics.median(row[f'{who}_first_ms'] for row in timed.values()):.0f}"

    first = list(timed.values())[:FIRST_KERNELS]
    figures: list[tuple[str, object]] = [
        (
            "Geometric mean of the first nine, against PoCL",
            statistics.geometric_mean(row["pocl_ms"] / row["nogpu_ms"] for row in first),
        ),
        ("Geometric mean of all, against the faster runtime", statistics.geometric_mean(ratios.values())),
        ("Worst kernel, against the faster runtime", min(ratios.values())),
        (
            "First result with a cold cache, median ms: nogpu, PoCL, Intel",
            ", ".join(map(median_first, ["nogpu", "pocl", "intel"])),
        ),
    ]
    figures += [
        (f"Two workers against one, {name}", alone["1"][name]["nogpu_ms"] / alone["2"][name]["nogpu_ms"])
        for name in COMPUTE_BOUND
    ]
    for name, row in results.items():
        if name.startswith("bandwidth"):
            figures.append((f"Share of the host's {name}", f"{row['openmp_ms'] / row['nogpu_ms']:.0%}"))
        elif name not in timed:
            figures.append(
                (f"{name}, ms: nogpu, PoCL, Intel", ", ".join(f"{row[c]:.1f}" for c in columns[:3]))
            )
    table(["Measure", "Figure"], figures)


def whole_program(command: Sequence[str | Path], cache: str) -> tuple[float, float]:
    """Milliseconds (those that it prints, if it does) and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [NOGPU, "run", *command], env=os.environ | {"NOGPU_CACHE_DIR": cache}, stdout=subprocess.PIPE
    )
    assert process.stdout is not None
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise subprocess.CalledProcessError(status, process.args)
    return float(printed) if printed else (time.perf_counter() - start) * 1000, usage.ru_maxrss / 1024


def first_result() -> None:
    program = build("first_result")
    cases = [
        ("One kernel, warm cache", ["kernel"], True),
        ("One kernel, cold cache", ["kernel"], False),
        ("CUB radix sort of 1,000 keys, cold cache", ["sort", "1000"], False),
        ("The same with 10,000", ["sort", "10000"], False),
        ("Load 100,000 instructions and run a small kernel, cold cache", ["module", "100000"], False),
        ("The same with 1,000,000", ["module", "1000000"], False),
    ]
    body = []
    for title, arguments, warm in cases:
        with tempfile.TemporaryDirectory() as folder:
            caches = [folder if warm else f"{folder}/{n}" for n in range(REPEATS + 1)]
            runs = [whole_program([program, *arguments], cache) for cache in caches][1:]
        body.append([title, *(round(statistics.median(column)) for column in zip(*runs, strict=True))])
    table(["Program", "ms", "Peak MB"], body)


def latency() -> None:
    table(["API cost", "Figure", "Unit"], (line.split("\t") for line in run(build("latency")).splitlines()))


def libraries() -> None:
    results = rows(build("libraries")).values()
    table(
        ["Case", "nogpu, ms", "Host, ms", "The host's way", "Against the host"],
        (
            [r["name"], r["nogpu_ms"], r["host_ms"], f"`{r['host']}`", f"{r['host_ms'] / r['nogpu_ms']:.2f}x"]
            for r in results
        ),
    )


def maths() -> None:
    results = rows(build("maths"), env=install_mkl())
    alone = rows("--threads", "1", build("maths"), "wide")
    means = {name: row["speedup"] for name, row in results.items() if "speedup" in row}
    table(
        ["Case", "Best times, ms"],
        (
            [name, ", ".join(f"{key[:-3]} {row[key]:.2f}" for key in row if key.endswith("_ms"))]
            for name, row in results.items()
            if name not in means
        ),
    )
    table(["Geometric mean", "Times faster"], means.items())
    table(
        ["SpSV on wide levels", "All workers against one"],
        ([name, round(row["nogpu_ms"] / results[name]["nogpu_ms"], 2)] for name, row in alone.items()),
    )


def sharing() -> None:
    work = {base: shared_gpu.weighted_work(base) for base in ["default", "short", "medium", "long"]}
    table(
        ["Base slice", "Work at weight 75 over that at 25, median", "Least", "Most"],
        ([base, statistics.median(ratios), min(ratios), max(ratios)] for base, ratios in work.items()),
    )
    table(
        ["A lone client, ms", "Without MPS", "With MPS", "Cost"],
        (
            [name, alone * 1000, shared * 1000, f"{shared / alone - 1:+.1%}"]
            for name, (alone, shared) in shared_gpu.lone_client().items()
        ),
    )


def reclaim() -> None:
    def figures(timeline: shared_gpu.Timeline) -> dict[str, float]:
        percentiles = statistics.quantiles(timeline.latencies(), n=100)
        return {
            "Online latency, p50, ms": percentiles[49] * 1000,
            "Online latency, p99, ms": percentiles[98] * 1000,
            "Worst latency during reclaim, ms": max(timeline.latencies(timeline.reclaims)) * 1000,
            "Longest `cuInit`, ms": max(end - start for start, end in timeline.attaches) * 1000,
            "Background kernels a second, during bursts": timeline.batch_rate(timeline.bursts),
            "Background kernels a second, between them": timeline.batch_rate(timeline.pauses()),
        }

    def rate(ends: Sequence[float]) -> list[tuple[float, float]]:
        counts = Counter(int(end * 20) for end in ends)
        return [((step + 0.5) / 20, counts[step] * 20) for step in range(max(counts) + 1)]

    fixed, borrowing = shared_gpu.scenario(borrows=False), shared_gpu.scenario(borrows=True)
    table(
        ["CPU behaviour", "Fixed partitions", "With borrowing"],
        ([name, figure, figures(borrowing)[name]] for name, figure in figures(fixed).items()),
    )
    panels = {
        "Online latency, ms": [(start, (end - start) * 1000) for start, end in borrowing.requests],
        "Background kernels a second": rate(borrowing.batches),
        "Copies in and out a second": rate(borrowing.copies),
    }
    title = "CPU behaviour, not a GPU's. Grey: the online client is attached, and has its SMs back"
    (FOLDER / "reclaim.svg").write_text(plot.timelines(title, panels, borrowing.bursts))
    print(f"The plot is {FOLDER / 'reclaim.svg'}\n")


def checking() -> None:
    program = build("checking")
    for size in ["usual", "tenfold"]:
        plain, memory, every = (
            rows(option, program, size) for option in ["--engine=exact", "--check=memory", "--check"]
        )
        table(
            [f"Kernel, {size} size", "Exact engine, ms", "memory, time", "All, time", "All, touched memory"],
            (
                [
                    name,
                    row["ms"],
                    *(
                        f"{other[name][key] / row[key]:.1f}x"
                        for other, key in [(memory, "ms"), (every, "ms"), (every, "mb")]
                    ),
                ]
                for name, row in plain.items()
            ),
        )


def tile() -> None:
    subprocess.run([ROOT / "scripts" / "setup.sh", "clients"], stdout=sys.stderr, check=True)
    results = rows(ROOT / "build" / "clients" / "bin" / "python", ROOT / "bench" / "tile_kernels.py")
    table(
        ["Tile kernel", "nogpu, ms", "NumPy, ms", "Against NumPy"],
        (
            [name, r["nogpu_ms"], r["numpy_ms"], f"{r['numpy_ms'] / r['nogpu_ms']:.2f}x"]
            for name, r in results.items()
        ),
    )


def scaling() -> None:
    results = rows(sys.executable, ROOT / "bench" / "scaling.py")
    table(
        ["PTX with many", "Load, ms", "At ten times the size", "Ratio"],
        ([name, r["ms"], r["tenfold_ms"], r["tenfold_ms"] / r["ms"]] for name, r in results.items()),
    )


PARTS: dict[str, Callable[[], None]] = {
    part.__name__: part
    for part in [kernels, first_result, latency, libraries, maths, sharing, reclaim, checking, tile, scaling]
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parts = parser.parse_args().parts
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    for part in parts:
        PARTS[part]()


if __name__ == "__main__":
    main()
