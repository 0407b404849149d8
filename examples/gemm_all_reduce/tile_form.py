"""Writes the fused GEMM and all-reduce as Tile bytecode, for gemm_all_reduce.cu's --tile FILE.

python tile_form.py FILE
"""

import sys
from pathlib import Path
from typing import Any

from tile_writer import Writer, tile, write_kernel

EDGE = 32
TILE = tile("f32", EDGE, EDGE)
PARAMETERS = [
    "ptr<f32>",
    "ptr<f32>",
    "ptr<f32 Multicast>",
    "ptr<i32 Multicast>",
    "ptr<i32>",
    "i32",
    "i32",
    "i32",
]


def multiply(w: Writer, a: Any, b: Any, row: Any, column: Any) -> Any:
    steps = w.GetIndexSpaceShape(["i32", "i32"], a)[1]
    loop = w.For([TILE], w.constant("i32", 0), steps, w.constant("i32", 1), [w.constant(TILE, 0)])
    with loop.new_block([w.type("i32"), w.type(TILE)]) as (k, total):
        left, _ = w.LoadViewTko(TILE, a, [row, k])
        right, _ = w.LoadViewTko(TILE, b, [k, column])
        w.Continue([w.MmaF(TILE, left, right, total)])
    return loop.done()[0]


def meet(w: Writer, everyones: Any, own: Any, ranks: Any, index: Any, token: Any) -> None:
    """Adds 1 to every GPU's counter, and waits until this GPU's has counted them all."""
    one = w.constant("1xi32", 1)
    token = w.MultimemReduceViewTko(everyones, one, [index], token, "RELEASE", "SYS", "ADD")
    token = w.MemoryFenceAliasTko(token)
    counter = w.Offset("ptr<i32>", own, index)
    loop = w.Loop([], [token])
    with loop.new_block([w.type("token")]) as (token,):
        arrived, token = w.LoadPtrTko("i32", counter, None, None, token, "ACQUIRE", "SYS")
        branch = w.If([], w.CmpI("i1", arrived, ranks, "EQUAL", "Signed"))
        with branch.new_block([]):
            w.Break([])
        with branch.new_block([]):
            w.Yield([])
        w.Continue([token])


def gemm_all_reduce(w: Writer, *parameters: Any) -> None:
    a, b, c, counters, own_counters, size, depth, ranks = parameters
    column, row, _ = w.GetTileBlockId("i32", "i32", "i32")
    columns, rows, _ = w.GetNumTileBlocks("i32", "i32", "i32")
    a = w.partition(w.tensor(a, "f32", [size, depth], [depth, 1]), [EDGE, EDGE], "Zero")
    b = w.partition(w.tensor(b, "f32", [depth, size], [size, 1]), [EDGE, EDGE], "Zero")
    c = w.partition(w.tensor(c, "f32", [size, size], [size, 1], "Multicast"), [EDGE, EDGE])
    counters = w.partition(w.tensor(counters, "i32", [w.MulI("i32", rows, columns)], [1], "Multicast"), [1])
    token = w.MultimemReduceViewTko(
        c, multiply(w, a, b, row, column), [row, column], None, "RELAXED", "SYS", "ADD"
    )
    meet(w, counters, own_counters, ranks, w.AddI("i32", w.MulI("i32", row, columns), column), token)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} FILE")
    Path(sys.argv[1]).write_bytes(write_kernel("gemm_all_reduce", PARAMETERS, gemm_all_reduce))
