"""Runs every static check, on the whole project or on the given paths."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import tidy

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ["bench", "examples", "package", "scripts", "src", "tests"]
CLANG_FORMAT = "clang-format-19"
RUFF = [sys.executable, "-m", "ruff"]
MYPY = [sys.executable, "-m", "mypy"]


def find(paths: list[Path], *suffixes: str) -> list[Path]:
    files = (file for path in paths for file in [path, *path.rglob("*")])
    return sorted(file.resolve() for file in files if file.suffix in suffixes)


def passes(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*command, *files], cwd=ROOT, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT / folder for folder in FOLDERS])
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--format", action="store_true", help="rewrite the files' layout instead")
    options = parser.parse_args()
    cpp = find(options.paths, ".cpp", ".hpp", ".cu", ".cuh")
    python = find(options.paths, ".py")

    checks: dict[str, Callable[[], bool]]
    if options.format:
        checks = {
            "clang-format": lambda: passes([CLANG_FORMAT, "-i"], cpp),
            "ruff format": lambda: passes([*RUFF, "format"], python),
        }
    else:
        checks = {
            "clang-format": lambda: passes([CLANG_FORMAT, "--dry-run", "-Werror"], cpp),
            "ruff format": lambda: passes([*RUFF, "format", "--check"], python),
            "ruff": lambda: passes([*RUFF, "check"], python),
            "mypy": lambda: passes(MYPY, [file for file in python if ROOT / "tests" not in file.parents]),
            "clang-tidy": lambda: tidy.check(cpp, options.jobs),
        }
    failed = []
    for name, check in checks.items():
        print(f"== {name}", flush=True)
        if not check():
            failed.append(name)
    if failed:
        print("Failed:", ", ".join(failed))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
