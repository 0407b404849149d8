"""Tile IR's changes of shape, reductions, products and control flow, against NumPy."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from cuda.tile import _bytecode as bc
from numpy.testing import assert_array_equal
from tile_support import POISON, STORAGE, Writer, decode, encode, evaluate, random_integers, tile

SHAPE = (4, 8, 32)
CUBE = random_integers(SHAPE, 0, -99, 100)


def test_every_operation_has_a_test() -> None:
    folder = Path(__file__).parent
    text = "".join(path.read_text() for path in folder.glob("test_tile_*.py"))
    written_by_helpers = {
        "Module",
        "Entry",
        "Global",
        "Return",
        "Constant",
        "MakeTensorView",
        "MakePartitionView",
    }
    too_new = {"Erf", "Erfc"}
    names = {name[len("encode_") : -len("Op")] for name in dir(bc) if re.fullmatch(r"encode_\w+Op", name)}
    assert {
        name for name in names if not re.search(rf'(w\.|"){name}\b', text)
    } <= written_by_helpers | too_new


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("element", ["i8", "f64"])
def test_permute(order: tuple[int, ...], element: str) -> None:
    text = tile(element, *CUBE.transpose(order).shape)
    assert_array_equal(
        evaluate(lambda w, x: w.Permute(text, x, order), text, (element, CUBE)), CUBE.transpose(order)
    )


@pytest.mark.parametrize("shape", [(1, 8, 32), (4, 1, 32), (4, 8, 1), (1, 8, 1), (1, 1, 1)])
def test_broadcast(shape: tuple[int, ...]) -> None:
    values = random_integers(shape, 0)
    text = tile("i16", *SHAPE)
    assert_array_equal(
        evaluate(lambda w, x: w.Broadcast(text, x), text, ("i16", values)), np.broadcast_to(values, SHAPE)
    )


@pytest.mark.parametrize("dimension", range(3))
def test_cat(dimension: int) -> None:
    wanted = np.concatenate([CUBE, -CUBE], dimension)
    text = tile("f32", *wanted.shape)
    assert_array_equal(
        evaluate(lambda w, a, b: w.Cat(text, a, b, dimension), text, ("f32", CUBE), ("f32", -CUBE)), wanted
    )


@pytest.mark.parametrize(
    ("part", "index"), [((2, 2, 8), (1, 2, 3)), ((4, 8, 1), (0, 0, 17)), ((1, 1, 1), (3, 7, 31))]
)
def test_extract_and_insert(part: tuple[int, ...], index: tuple[int, ...]) -> None:
    small, large = tile("i32", *part), tile("i32", *SHAPE)

    def body(w: Writer, x: Any, *numbers: Any) -> list[Any]:
        piece = w.Extract(small, x, numbers)
        return [piece, w.Insert(large, w.NegI(small, piece), x, numbers)]

    piece, changed = evaluate(body, f"{small} {large}", ("i32", CUBE), *(("i32", i) for i in index))
    place = tuple(slice(i * size, (i + 1) * size) for i, size in zip(index, part, strict=True))
    assert_array_equal(piece, CUBE[place])
    changed[place] *= -1
    assert_array_equal(changed, CUBE)


def test_a_slice_that_does_not_exist_is_poison() -> None:
    got = evaluate(lambda w, i: w.Extract("2xi32", w.Iota("8xi32"), [i]), "2xi32", ("i32", 4))
    assert_array_equal(got, [POISON] * 2)


def test_a_chain_of_shapes() -> None:
    def body(w: Writer, x: Any) -> Any:
        turned = w.Permute("64x16xi32", w.Reshape("16x64xi32", x), [1, 0])
        row = w.Broadcast("64x16xi32", w.Reshape("1x16xi32", w.Iota("16xi32")))
        return w.Permute("128x8xi32", w.Reshape("8x128xi32", w.AddI("64x16xi32", turned, row)), [1, 0])

    assert_array_equal(
        evaluate(body, "128x8xi32", ("i32", CUBE)), (CUBE.reshape(16, 64).T + np.arange(16)).reshape(8, 128).T
    )


@pytest.mark.parametrize("element", ["f16", "i32", "f64"])
def test_pack_and_unpack(element: str) -> None:
    values = CUBE[0, 0].astype(STORAGE[element])
    packed, whole = tile("i8", values.nbytes), tile(element, 32)
    got = evaluate(
        lambda w, x, y: [w.Pack(packed, x), w.Unpack(whole, y)],
        f"{packed} {whole}",
        (element, values),
        ("i8", values.view(np.int8)),
    )
    assert_array_equal(got[0], values.view(np.int8))
    assert_array_equal(got[1], values)


def test_nibbles_fill_a_byte_from_its_low_end() -> None:
    def body(w: Writer, x: Any) -> list[Any]:
        nibbles = w.Unpack("4xi4", x)
        return [w.ExtI("4xi8", nibbles, "Signed"), w.Pack("2xi8", nibbles)]

    got = evaluate(body, "4xi8 2xi8", ("i8", [0x21, 0x7F]))
    assert [x.tolist() for x in got] == [[1, 2, -1, 7], [0x21, 0x7F]]


def test_constants_and_assumptions() -> None:
    truths = np.arange(16) % 3 == 0

    def body(w: Writer) -> list[Any]:
        numbers = w.Assume("32xi64", w.constant("32xi64", CUBE[0, 0] * 4), bc.DivBy(4))
        return [
            w.Assume("32xi64", numbers, bc.Bounded(-400, None)),
            w.constant("2x4xf16", 1.5),
            w.Constant("16xi1", np.packbits(truths, bitorder="little").tobytes()),
            w.Constant("16xi1", b"\xff"),
        ]

    got = evaluate(body, "32xi64 2x4xf16 16xi1 16xi1")
    for result, wanted in zip(got, [CUBE[0, 0] * 4, 1.5, truths, True], strict=True):
        assert_array_equal(result, wanted)


def zero(w: Writer, element: str) -> Any:
    return (
        bc.Integer(w.scalar(element), 32, 0)
        if element == "i32"
        else bc.Float(0, bc.SimpleType[element.upper()], w.types)
    )


def add_in(w: Writer, operation: Any, element: str) -> Any:
    with operation.new_block([w.type(element)] * 2) as (a, b):
        w.Yield([(w.AddI if element == "i32" else w.AddF)(element, a, b)])
    return operation.done()[0]


@pytest.mark.parametrize("element", ["i32", "f16", "f32", "f64"])
@pytest.mark.parametrize(
    ("shape", "dimension"), [(SHAPE, 0), (SHAPE, 1), (SHAPE, 2), ((16384,), 0), ((512, 2), 0), ((4, 1), 1)]
)
def test_sums(element: str, shape: tuple[int, ...], dimension: int) -> None:
    values = random_integers(shape, 0, -2, 3)
    whole, less = tile(element, *shape), tile(element, *values.sum(dimension).shape)

    def body(w: Writer, x: Any) -> list[Any]:
        total = add_in(w, w.Reduce([less], [x], dimension, [zero(w, element)]), element)
        return [
            total,
            *(
                add_in(w, w.Scan([whole], [x], dimension, back, [zero(w, element)]), element)
                for back in (False, True)
            ),
        ]

    total, forwards, backwards = evaluate(body, f"{less} {whole} {whole}", (element, values))
    assert_array_equal(total, values.sum(dimension))
    assert_array_equal(forwards, values.cumsum(dimension))
    assert_array_equal(np.flip(backwards, dimension), np.flip(values, dimension).cumsum(dimension))


def choose(w: Writer, types: list[str], condition: Any, if_true: list[Any], if_false: list[Any]) -> Any:
    branch = w.If(types, condition)
    for values in (if_true, if_false):
        with branch.new_block([]):
            w.Yield(values)
    return branch.done()


@pytest.mark.parametrize("branches", [False, True])
def test_a_reduction_of_two_tiles(branches: bool) -> None:
    values = np.random.default_rng(0).permutation(512).reshape(4, 128) - 600

    def body(w: Writer, x: Any) -> Any:
        places = w.Broadcast("4x128xi32", w.Reshape("1x128xi32", w.Iota("128xi32")))
        lowest = bc.Float(0xFFF0 << 48, bc.SimpleType.F64, w.types)
        reduction = w.Reduce(["4xf64", "4xi32"], [x, places], 1, [lowest, zero(w, "i32")])
        with reduction.new_block([w.type(text) for text in ("f64", "f64", "i32", "i32")]) as (a, b, i, j):
            first = w.CmpF("i1", a, b, "GREATER_THAN", "ORDERED")
            if branches:
                w.Yield(choose(w, ["f64", "i32"], first, [a, i], [b, j]))
            else:
                w.Yield([w.Select("f64", first, a, b), w.Select("i32", first, i, j)])
        return reduction.done()

    assert_array_equal(evaluate(body, "4xf64 4xi32", ("f64", values)), [values.max(1), values.argmax(1)])


@pytest.mark.parametrize("count", [8, 512])
def test_the_maximum_of_nans_is_a_nan(count: int) -> None:
    def body(w: Writer, x: Any) -> Any:
        reduction = w.Reduce(["2xf32"], [x], 1, [bc.Float(0xFF800000, bc.SimpleType.F32, w.types)])
        with reduction.new_block([w.type("f32")] * 2) as pair:
            w.Yield([w.MaxF("f32", *pair)])
        return reduction.done()[0]

    values = np.full((2, count), np.nan)
    values[1, 5] = -3
    assert_array_equal(evaluate(body, "2xf32", ("f32", values)), [np.nan, -3])


def test_a_scan_keeps_the_order_of_its_operands() -> None:
    values = np.array([0, 5, 0, 0, 7, 0, 2, 0])

    def body(w: Writer, x: Any) -> Any:
        scan = w.Scan(["8xi32"], [x], 0, False, [zero(w, "i32")])
        with scan.new_block([w.type("i32")] * 2) as (earlier, later):
            w.Yield(
                [
                    w.Select(
                        "i32", w.CmpI("i1", later, w.constant("i32", 0), "EQUAL", "Signed"), earlier, later
                    )
                ]
            )
        return scan.done()[0]

    assert_array_equal(evaluate(body, "8xi32", ("i32", values)), [0, 5, 5, 5, 7, 7, 2, 2])


@pytest.mark.parametrize(
    ("factor", "total"),
    [
        ("f16", "f16"),
        ("f16", "f32"),
        ("bf16", "f32"),
        ("tf32", "f32"),
        ("f32", "f32"),
        ("f64", "f64"),
        ("f8e4m3fn", "f16"),
        ("f8e5m2", "f32"),
    ],
)
@pytest.mark.parametrize(("batch", "m", "k", "n"), [((), 32, 16, 128), ((2,), 2, 8, 4), ((), 1, 1, 1)])
def test_products(factor: str, total: str, batch: tuple[int, ...], m: int, k: int, n: int) -> None:
    a, b, c = (
        random_integers((*batch, *shape), i, -4, 5) for i, shape in enumerate([(m, k), (k, n), (m, n)])
    )
    text = tile(total, *c.shape)
    got = evaluate(
        lambda w, *x: w.MmaF(text, *x),
        text,
        (factor, encode(factor, a)),
        (factor, encode(factor, b)),
        (total, c),
    )
    assert_array_equal(decode(total, got), a @ b + c)


@pytest.mark.parametrize("signs", list(itertools.product(["Signed", "Unsigned"], repeat=2)))
def test_integer_products(signs: tuple[str, str]) -> None:
    a, b = (
        random_integers((16, 16), i, 0, 256).astype("i1" if sign == "Signed" else "u1")
        for i, sign in enumerate(signs)
    )
    c = random_integers((16, 16), 2)
    c[:2] = [[2**31 - 1], [-(2**31)]]
    got = evaluate(
        lambda w, *x: w.MmaI("16x16xi32", *x, *signs, "SATURATE"),
        "16x16xi32",
        ("i8", a),
        ("i8", b),
        ("i32", c),
    )
    assert_array_equal(got, np.clip(a.astype(np.int64) @ b + c, -(2**31), 2**31 - 1))


@pytest.mark.parametrize("version", ["13.1", "13.2", "13.3", "13.4", "13.5"])
@pytest.mark.parametrize(
    ("first", "end", "step"), [(0, 5, 1), (-7, 4, 3), (3, 3, 1), (2**31 - 3, 2**31 - 1, 5)]
)
def test_for_carries_tiles(version: str, first: int, end: int, step: int) -> None:
    def body(w: Writer, x: Any, *bounds: Any) -> Any:
        loop = w.For(["32xi32", "32xi32", "i32"], *bounds, [x, w.Iota("32xi32"), w.constant("i32", 0)])
        with loop.new_block([w.type(text) for text in ("i32", "32xi32", "32xi32", "i32")]) as (
            i,
            a,
            b,
            total,
        ):
            w.Continue([b, w.AddI("32xi32", a, b), w.AddI("i32", total, i)])
        return loop.done()

    a, b = CUBE[0, 0], np.arange(32)
    got = evaluate(
        body, "32xi32 32xi32 i32", ("i32", a), ("i32", first), ("i32", end), ("i32", step), version=version
    )
    for _ in range(first, end, step):
        a, b = b, a + b
    assert [x.tolist() for x in got] == [a.tolist(), b.tolist(), sum(range(first, end, step))]


def test_a_product_leaves_a_sum_that_is_still_needed() -> None:
    a = random_integers((16, 16), 0, -2, 3)
    text = "16x16xf32"

    def body(w: Writer, x: Any) -> Any:
        loop = w.For([text] * 2, *(w.constant("i32", n) for n in (0, 3, 1)), [x, x])
        with loop.new_block([w.type("i32"), w.type(text), w.type(text)]) as (_, total, _):
            w.Continue([w.MmaF(text, x, x, total), total])
        return loop.done()

    assert_array_equal(evaluate(body, f"{text} {text}", ("f32", a)), [a + 3 * a @ a, a + 2 * a @ a])


def test_loop_breaks_and_continues_from_branches() -> None:
    def body(w: Writer, start: Any) -> Any:
        one, two, three = (w.constant("i32", n) for n in (1, 2, 3))
        loop = w.Loop(["4xi32"], [start, w.Iota("4xi32")])
        with loop.new_block([w.type("i32"), w.type("4xi32")]) as (n, counts):
            more = w.AddI("4xi32", counts, w.constant("4xi32", 1))
            is_last = w.CmpI("i1", n, one, "EQUAL", "Signed")
            tripled = w.AddI("i32", w.MulI("i32", n, three), one)
            for condition, leave, values in [
                (is_last, w.Break, [counts]),
                (w.TruncI("i1", n), w.Continue, [tripled, more]),
            ]:
                branch = w.If([], condition)
                with branch.new_block([]):
                    leave(values)
                with branch.new_block([]):
                    w.Yield([])
            w.Continue([w.DivI("i32", n, two, "Signed", "ZERO"), more])
        return loop.done()[0]

    # Collatz's sequence takes 111 steps from 27.
    assert_array_equal(evaluate(body, "4xi32", ("i32", 27)), np.arange(4) + 111)


@pytest.mark.parametrize("condition", [False, True])
def test_if_gives_tiles(condition: bool) -> None:
    got = evaluate(
        lambda w, c, x: choose(w, ["32xi32"], c, [x], [w.Iota("32xi32")])[0],
        "32xi32",
        ("i1", condition),
        ("i32", CUBE[0, 0]),
    )
    assert_array_equal(got, CUBE[0, 0] if condition else np.arange(32))
