"""Checks that each folder of src/ includes only itself and the rows below it."""

import re
from collections.abc import Iterator
from pathlib import Path

ROWS = [
    ["cli"],
    ["libs", "toolchain"],
    ["runtime"],
    ["driver", "nvml"],
    ["check", "mps"],
    ["device"],
    ["codegen", "record"],
    ["image", "ptx", "tile"],
    ["abi", "machine"],
    ["support"],
]
DEPTH = {layer: depth for depth, row in enumerate(ROWS) for layer in row}
ONLY_USER_OF_LLVM = "codegen"


def violations(root: Path) -> Iterator[str]:
    for path in sorted(root.glob("src/**/*.[ch]pp")):
        name = path.relative_to(root)
        layer = name.parts[1]
        if layer not in DEPTH:
            yield f"{name}: {layer}/ has no row in scripts/layers.py"
            continue
        for included in re.findall(r'^#include ["<]([^/">]+)/', path.read_text(), re.MULTILINE):
            is_above = included in DEPTH and included != layer and DEPTH[included] <= DEPTH[layer]
            if is_above or included == ".." or (included == "llvm" and layer != ONLY_USER_OF_LLVM):
                yield f"{name}: {layer}/ may not include {included}/"
