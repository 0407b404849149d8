"""Runs examples/python. The tests of this folder run under `nogpu run`: see `make test-clients`."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "python"

OUTPUTS = {
    "compile_and_link": [
        f"linked from {form}: {[n**3 for n in range(6)]}" for form in ("ptx", "cubin", "ltoir")
    ],
    "copy_batch": ["one call, four copies", "cuda.core refuses to capture a batch"],
    "dependent_launch": [str([n + (4 - n) ** 2 for n in range(5)])],
    "graph_updates": [
        "as built: [0, 1, 2, 3]",
        "executable node updated: [0, 10, 20, 30]",
        "memset disabled: [0, 20, 40, 60]",
        "definition changed: [0, 10, 20, 30]",
        "whole graph updated: [0, 100, 200, 300]",
    ],
    # Odd squares leave 1, and even ones 0 and 4 by turns.
    "numba_histogram": ["squares modulo 8: [25000, 50000, 0, 0, 25000, 0, 0, 0]"],
    "tile_softmax": ["0.25 0.25 0.50", "0.10 0.30 0.60"],
}


@pytest.mark.parametrize("example", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_example(example: str) -> None:
    result = subprocess.run(
        [sys.executable, EXAMPLES / f"{example}.py"], capture_output=True, text=True, timeout=600, check=False
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == OUTPUTS[example]
    assert "nogpu:" not in result.stderr
