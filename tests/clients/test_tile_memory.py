"""Tile IR's views, pointers, atomics and effects, against NumPy."""

import ctypes
import operator
from collections.abc import Callable
from typing import Any

import nogpu
import numpy as np
import pytest
from cuda.tile import _bytecode as bc
from numpy.testing import assert_array_equal
from tile_support import (
    POISON,
    STORAGE,
    Array,
    Writer,
    decode,
    dense,
    encode,
    evaluate,
    launch,
    parse,
    random_integers,
    store,
    tile,
    write_kernel,
)

MATRIX = random_integers((21, 45), 0, -99, 100)
ORDERS = [("WEAK", None), ("RELAXED", "DEVICE")]


def indexes(w: Writer, *numbers: int) -> list[Any]:
    return [w.constant("i32", number) for number in numbers]


def window(matrix: Array, corner: tuple[int, int], shape: tuple[int, int], padding: float) -> Array:
    padded = np.pad(matrix.astype(np.float64), (0, 64), constant_values=padding)
    return padded[corner[0] : corner[0] + shape[0], corner[1] : corner[1] + shape[1]]


@pytest.mark.parametrize("element", ["i8", "f16", "f32", "i64"])
@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("order", ORDERS)
def test_a_grid_copies_a_matrix(element: str, turned: bool, order: tuple[str, str | None]) -> None:
    """The source's stride is dynamic, the target is wider, and the edge tiles overhang both."""
    text = tile(element, 8, 16)
    dimensions = [1, 0] if turned else [0, 1]

    def kernel(w: Writer, source: Any, target: Any, rows: Any, columns: Any) -> None:
        index = w.GetTileBlockId("i32", "i32", "i32")[:2]
        source = w.partition(
            w.tensor(source, element, [rows, columns], [columns, 1]), [8, 16], order=dimensions
        )
        target = w.partition(w.tensor(target, element, [rows, 45], [50, 1]), [8, 16], order=dimensions)
        w.StoreViewTko(w.LoadViewTko(text, source, index, None, *order)[0], target, index, None, *order)

    target = nogpu.zeros((24, 50), STORAGE[element])
    bytecode = write_kernel("k", [f"ptr<{element}>"] * 2 + ["i32"] * 2, kernel)
    launch(
        bytecode,
        nogpu.to_device(MATRIX.astype(STORAGE[element])),
        target,
        21,
        45,
        grid=(6, 2, 1) if turned else (3, 3, 1),
    )
    assert_array_equal(target.to_numpy(), np.pad(MATRIX, [(0, 3), (0, 5)]))


@pytest.mark.parametrize(
    ("element", "padding", "value"),
    [
        ("f32", "Zero", 0.0),
        ("f32", "NegZero", -0.0),
        ("f16", "Nan", np.nan),
        ("bf16", "PosInf", np.inf),
        ("f64", "NegInf", -np.inf),
        ("f32", "Missing", np.nan),
        ("i32", "Missing", POISON),
    ],
)
def test_padding_and_poison(element: str, padding: str, value: float) -> None:
    text = tile(element, 8, 16)

    def body(w: Writer, base: Any) -> Any:
        return w.LoadViewTko(
            text, w.partition(dense(w, base, element, MATRIX.shape), [8, 16], padding), indexes(w, 2, 2)
        )[0]

    got = decode(element, evaluate(body, text, (f"ptr<{element}>", nogpu.to_device(encode(element, MATRIX)))))
    assert_array_equal(got, window(MATRIX, (16, 32), (8, 16), value))
    assert np.isnan(value) or np.signbit(got[-1, -1]) == np.signbit(value)


def test_strided_views_and_the_shapes_of_views() -> None:
    def body(w: Writer, base: Any) -> list[Any]:
        tensor, tensor_type = dense(w, base, "i64", MATRIX.shape)
        view = w.MakeStridedView(
            w.types.strided_view([4, 8], [2, 10], tensor_type, [0, 1], bc.PaddingValue.Zero), tensor
        )
        return [
            w.LoadViewTko("4x8xi64", view, indexes(w, 9, 4))[0],
            *w.GetTensorShape(["i32", "i32"], tensor),
            *w.GetIndexSpaceShape(["i32", "i32"], view),
            *w.GetIndexSpaceShape(["i32", "i32"], w.partition((tensor, tensor_type), [4, 8], order=[1, 0])),
        ]

    got, *shapes = evaluate(body, "4x8xi64" + " i32" * 6, ("ptr<i64>", nogpu.to_device(MATRIX)))
    assert_array_equal(got, window(MATRIX, (18, 40), (4, 8), 0))
    assert_array_equal(shapes, [21, 45, 11, 5, 12, 3])


def test_gather_scatter_views() -> None:
    rows = np.array([20, 3, 25, 0])

    def body(w: Writer, base: Any, chosen: Any) -> Any:
        tensor, tensor_type = dense(w, base, "i64", MATRIX.shape)
        view = w.MakeGatherScatterView(
            w.types.gather_scatter_view([4, 8], tensor_type, 0, bc.PaddingValue.Zero), tensor
        )
        index = [chosen, w.constant("i32", 40)]
        values, token = w.LoadViewTko("4x8xi64", view, index)
        w.StoreViewTko(w.NegI("4x8xi64", values), view, index, token)
        return values

    matrix = nogpu.to_device(MATRIX)
    assert_array_equal(
        evaluate(body, "4x8xi64", ("ptr<i64>", matrix), ("i32", rows)),
        window(MATRIX, (0, 40), (32, 8), 0)[rows],
    )
    changed = matrix.to_numpy()
    changed[[20, 3, 0], 40:] *= -1
    assert_array_equal(changed, MATRIX)


def pointers(w: Writer, base: Any, text: str, offsets: Any) -> Any:
    element, (count,) = parse(text)
    many = tile(f"ptr<{element}>", count)
    return w.Offset(many, w.Broadcast(many, w.Reshape(f"1xptr<{element}>", base)), offsets)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("pads", [False, True])
def test_tiles_of_pointers(order: tuple[str, str | None], pads: bool) -> None:
    """Half are adjacent. Those that are masked point far outside the array."""
    offsets = np.concatenate([np.arange(32), 32 + np.random.default_rng(0).permutation(32)])
    mask = (offsets < 16) | (offsets % 5 != 0)
    values = MATRIX.ravel()[:64].astype(np.int32)

    def body(w: Writer, base: Any, at: Any, used: Any) -> Any:
        places = pointers(w, base, "64xi32", at)
        loaded, token = w.LoadPtrTko(
            "64xi32", places, used, w.Iota("64xi32") if pads else None, w.MakeToken("token"), *order
        )
        w.StorePtrTko(
            places,
            w.NegI("64xi32", loaded),
            used,
            w.JoinTokens("token", [token, w.MakeToken("token")]),
            *order,
        )
        return loaded

    memory = nogpu.to_device(values)
    got = evaluate(
        body, "64xi32", ("ptr<i32>", memory), ("i64", np.where(mask, offsets, -(2**50))), ("i1", mask)
    )
    assert_array_equal(got, np.where(mask, values[offsets], np.arange(64) if pads else POISON))
    assert_array_equal(memory.to_numpy()[offsets], np.where(mask, -values[offsets], values[offsets]))


def test_pointer_conversions() -> None:
    def body(w: Writer, base: Any) -> list[Any]:
        address = w.PtrToInt("i64", base)
        later = w.IntToPtr("ptr<f32>", w.AddI("i64", address, w.constant("i64", 8)))
        return [
            address,
            w.LoadPtrTko("i32", w.Offset("ptr<i32>", w.PtrToPtr("ptr<i32>", later), w.constant("i8", -1)))[0],
        ]

    memory = nogpu.to_device(np.float32([0, 1, 2]))
    assert evaluate(body, "i64 i32", ("ptr<f32>", memory)) == [memory.address, 0x3F800000]


def test_globals_and_allocas() -> None:
    def body(w: Writer) -> list[Any]:
        w.module.global_section.define_global("first", w.type("4xi8"), b"\x07")
        w.module.global_section.define_global("table", w.type("4xi32"), np.int32([5, 6, 7, 8]).tobytes(), 256)
        table, own = w.GetGlobal("ptr<i32>", "table"), w.Alloca("ptr<i32>", 8, 128)
        values, _ = w.LoadPtrTko("4xi32", pointers(w, table, "4xi32", w.Iota("4xi32")))
        token = w.StorePtrTko(pointers(w, own, "4xi32", w.Iota("4xi32")), values)
        kept, _ = w.LoadPtrTko("8xi32", pointers(w, own, "8xi32", w.Iota("8xi32")), token=token)
        return [kept, w.PtrToInt("i64", table), w.PtrToInt("i64", own)]

    kept, table, own = evaluate(body, "8xi32 i64 i64")
    assert (kept.tolist(), table % 256, own % 128) == ([5, 6, 7, 8, *[POISON] * 4], 0, 0)


def unsigned(choose: Callable[..., Array]) -> Callable[..., Array]:
    return lambda a, b: choose(a.astype(np.uint64), b.astype(np.uint64)).astype(np.int64)


ATOMICS: dict[str, Callable[..., Array]] = {
    "ADD": operator.add,
    "AND": operator.and_,
    "OR": operator.or_,
    "XOR": operator.xor,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "UMAX": unsigned(np.maximum),
    "UMIN": unsigned(np.minimum),
}
ATOMIC_CASES = [
    *((mode, element) for mode in [*ATOMICS, "XCHG"] for element in ("i32", "i64")),
    *(("ADDF", element) for element in ("f16", "bf16", "f32", "f64")),
    ("XCHG", "f32"),
]


@pytest.mark.parametrize(("mode", "element"), ATOMIC_CASES)
def test_atomics(mode: str, element: str) -> None:
    old, given = random_integers((2, 16), 0)
    text = tile(element, 16)
    mask = np.arange(16) < 13

    def body(w: Writer, first: Any, second: Any, x: Any, used: Any) -> Any:
        if mode != "XCHG":
            view = w.partition(dense(w, second, element, [13]), [16])
            w.AtomicRedViewTko(view, indexes(w, 0), x, None, "RELAXED", "DEVICE", mode)
        return w.AtomicRMWTko(
            text, pointers(w, first, text, w.Iota("16xi32")), x, used, None, "ACQ_REL", "SYS", mode
        )[0]

    memories = [nogpu.to_device(encode(element, old)) for _ in range(2)]
    got = evaluate(
        body,
        text,
        *((f"ptr<{element}>", x) for x in memories),
        (element, encode(element, given)),
        ("i1", mask),
    )
    assert_array_equal(decode(element, got)[mask], old[mask])
    new = given if mode == "XCHG" else ATOMICS[mode.removesuffix("F")](old, given)
    for memory in memories[: 1 if mode == "XCHG" else 2]:
        assert_array_equal(decode(element, memory.to_numpy()), np.where(mask, new, old))


@pytest.mark.parametrize("element", ["f32", "f64"])
def test_compare_and_swap_compares_bits(element: str) -> None:
    text = tile(element, 4)

    def body(w: Writer, base: Any, expected: Any, used: Any) -> Any:
        places = pointers(w, base, text, w.Iota("4xi32"))
        return w.AtomicCASTko(text, places, expected, w.constant(text, 9), used, None, "RELAXED", "DEVICE")[0]

    memory = nogpu.to_device(encode(element, [np.nan, 0.0, 2, 3]))
    got = evaluate(
        body, text, (f"ptr<{element}>", memory), (element, [np.nan, -0.0, 2, 5]), ("i1", [1, 1, 1, 0])
    )
    assert_array_equal([got, memory.to_numpy()], [[np.nan, 0, 2, 5], [9, 0, 9, 3]])


def test_blocks_know_their_place_and_add_atomically() -> None:
    def kernel(w: Writer, sums: Any, sizes: Any) -> None:
        token = w.GdcLaunchDependentsTko(w.GdcWaitTko())
        for axis, numbers in enumerate(
            zip(w.GetTileBlockId(*["i32"] * 3), w.GetNumTileBlocks(*["i32"] * 3), strict=True)
        ):
            for base, number in zip((sums, sizes), numbers, strict=True):
                w.AtomicRMWTko(
                    "i32",
                    w.Offset("ptr<i32>", base, *indexes(w, axis)),
                    number,
                    None,
                    token,
                    "RELAXED",
                    "DEVICE",
                    "ADD",
                )

    sums, sizes = nogpu.zeros(3, np.int32), nogpu.zeros(3, np.int32)
    grid = np.array([500, 7, 3])
    launch(write_kernel("k", ["ptr<i32>"] * 2, kernel), sums, sizes, grid=(500, 7, 3))
    assert_array_equal(
        [sums.to_numpy(), sizes.to_numpy()], [grid.prod() * (grid - 1) / 2, grid.prod() * grid]
    )


def test_a_block_that_spins_lets_a_later_one_run() -> None:
    def kernel(w: Writer, turn: Any) -> None:
        last = w.SubI("i32", w.GetNumTileBlocks(*["i32"] * 3)[0], *indexes(w, 1))
        own = w.SubI("i32", last, w.GetTileBlockId(*["i32"] * 3)[0])
        with w.Loop([], []).new_block([]):
            seen, _ = w.AtomicCASTko(
                "i32", turn, own, w.AddI("i32", own, *indexes(w, 1)), None, None, "ACQ_REL", "DEVICE"
            )
            branch = w.If([], w.CmpI("i1", seen, own, "EQUAL", "Signed"))
            for leave in (w.Break, w.Yield):
                with branch.new_block([]):
                    leave([])
            w.Continue([])

    turn = nogpu.zeros(1, np.int32)
    launch(write_kernel("k", ["ptr<i32>"], kernel), turn, grid=(40, 1, 1))
    assert turn.to_numpy() == 40


def test_parameters_of_every_size() -> None:
    values = {
        "i1": ctypes.c_bool(True),
        "f64": ctypes.c_double(2.5),
        "i8": ctypes.c_int8(-3),
        "i16": ctypes.c_int16(300),
    }

    def kernel(w: Writer, *parameters: Any) -> None:
        for element, value, target in zip(values, parameters, parameters[len(values) :], strict=False):
            store(w, target, element, value)

    outputs = [nogpu.empty((), STORAGE[element]) for element in values]
    launch(
        write_kernel("k", [*values, *(f"ptr<{element}>" for element in values)], kernel),
        *values.values(),
        *outputs,
    )
    assert [x.to_numpy() for x in outputs] == [x.value for x in values.values()]


def test_print(capfd: pytest.CaptureFixture[str]) -> None:
    def body(w: Writer, x: Any) -> None:
        w.Assert(w.Constant("4xi1", b"\xff"), "never")
        w.PrintTko([x, w.constant("f16", 1.5), w.constant("i8", -1)], None, "%d, %5.2f and %x: 100%%\n")

    evaluate(body, "", ("i64", [[1, -2], [3, 4]]))
    assert capfd.readouterr().out == "[[1, -2], [3, 4]],  1.50 and ff: 100%\n"
