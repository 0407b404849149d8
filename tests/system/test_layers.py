"""Each folder of src/ includes only the layers below it."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
violations = runpy.run_path(str(ROOT / "scripts" / "layers.py"))["violations"]


def test_the_source_keeps_the_order():
    assert list(violations(ROOT)) == []


@pytest.mark.parametrize(
    ("layer", "included"),
    [
        ("device", '"driver/a.hpp"'),
        ("check", '"mps/a.hpp"'),
        ("device", "<llvm/IR/Module.h>"),
        ("ptx", '"../cli/a.hpp"'),
    ],
)
def test_an_include_against_the_order_is_found(tmp_path, layer, included):
    (tmp_path / "src" / layer).mkdir(parents=True)
    (tmp_path / "src" / layer / "a.cpp").write_text(f'#include "support/log.hpp"\n#include {included}\n')
    (found,) = violations(tmp_path)
    assert found.startswith(f"src/{layer}/a.cpp: {layer}/ may not include")
