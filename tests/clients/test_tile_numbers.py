"""Tile IR's element-wise operations, against NumPy and exact arithmetic."""

import itertools
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tile_support import (
    FORMATS,
    ROUNDINGS,
    STORAGE,
    Array,
    Writer,
    decode,
    encode,
    evaluate,
    random_floats,
    rounded,
    small_values,
    tile,
)

FLOATS = ["f16", "bf16", "f32", "f64"]
INTEGERS = ["i8", "i16", "i32", "i64"]
N = 64
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.5, np.inf, -np.inf, np.nan]
PAIRS = np.array(list(itertools.product(SPECIAL, repeat=2))).T


def on_floats(name: str, element: str, *operands: Array, **attributes: Any) -> Array:
    text = tile(element, len(operands[0]))
    inputs = [(element, encode(element, x)) for x in operands]
    return decode(element, evaluate(lambda w, *x: getattr(w, name)(text, *x, **attributes), text, *inputs))


def assert_same_numbers(got: Array, wanted: Any) -> None:
    assert_array_equal(got, wanted)
    assert_array_equal(np.signbit(got) | np.isnan(got), np.signbit(wanted) | np.isnan(wanted))


def square_root(x: Fraction) -> Fraction:
    """Close enough to round as the true root does."""
    root = Fraction(math.isqrt(int(x * 2**400)), 2**200)
    return root if root * root == x else root + Fraction(1, 2**201)


EXACT: dict[str, tuple[int, Callable[..., Fraction]]] = {
    "AddF": (2, operator.add),
    "SubF": (2, operator.sub),
    "MulF": (2, operator.mul),
    "DivF": (2, operator.truediv),
    "Fma": (3, lambda a, b, c: a * b + c),
    "Sqrt": (1, square_root),
}


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("name", EXACT)
def test_arithmetic_rounds_once(name: str, element: str) -> None:
    count, model = EXACT[name]
    operands = [random_floats(element, N, i, 0 if name == "Sqrt" else -8) / 8**i for i in range(count)]
    text = tile(element, N)
    results = evaluate(
        lambda w, *x: [getattr(w, name)(text, *x, mode) for mode in ROUNDINGS],
        f"{text} " * len(ROUNDINGS),
        *((element, encode(element, x)) for x in operands),
    )
    exact = [
        model(*map(Fraction, x))
        for x in zip(*(decode(element, encode(element, x)) for x in operands), strict=True)
    ]
    for mode, result in zip(ROUNDINGS, results, strict=True):
        assert_array_equal(decode(element, result), [rounded(x, element, mode) for x in exact], mode)


FUNCTIONS: dict[str, Callable[..., Array]] = {
    "AbsF": np.abs,
    "NegF": np.negative,
    "Ceil": np.ceil,
    "Floor": np.floor,
    "Exp": np.exp,
    "Exp2": np.exp2,
    "Log": np.log,
    "Log2": np.log2,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "SinH": np.sinh,
    "CosH": np.cosh,
    "TanH": np.tanh,
    "Atan2": np.arctan2,
    "FPowF": np.power,
    "RemF": np.fmod,
}


def assert_within(units: float, element: str, got: Array, wanted: Array) -> None:
    form = FORMATS[element]
    wanted = np.where(np.abs(wanted) > form.largest, np.copysign(np.inf, wanted), wanted)
    plain = np.isfinite(wanted) & (wanted != 0)
    assert_same_numbers(got[~plain], wanted[~plain])
    unit = np.ldexp(1.0, np.maximum(np.frexp(wanted[plain])[1] - 1, form.least_exponent) - form.mantissa_bits)
    assert np.max(np.abs(got[plain] - wanted[plain]) / unit) <= units


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name: str, element: str) -> None:
    ranges = [(-1e-3, 1e-3), (-2, 2), (-120, 120)]
    operands = [
        np.concatenate([PAIRS[i], *(random_floats(element, N, i, *limits) for limits in ranges)])
        for i in range(getattr(FUNCTIONS[name], "nin", 1))
    ]
    with np.errstate(all="ignore"):
        wanted = FUNCTIONS[name](*operands)
    assert_within(2, element, on_floats(name, element, *operands, rounding_mode="FULL"), wanted)


@pytest.mark.parametrize("name", ["Exp", "Log", "Sin", "Cos", "Tan", "SinH", "TanH", "FPowF"])
def test_functions_of_any_float(name: str) -> None:
    """Sorted, so that a vector holds angles of one size."""
    x, y = np.random.default_rng(0).integers(0, 0x7F800000, (2, 2**16)).astype(np.uint32).view(np.float32)
    x = np.sort(x).astype(np.float64) * np.resize([1, 1, -1], len(x))
    y = np.round(np.log(y, dtype=np.float64)) / 4
    operands = [x, y][: FUNCTIONS[name].nin]
    with np.errstate(all="ignore"):
        wanted = FUNCTIONS[name](*operands)
    assert_within(2, "f32", on_floats(name, "f32", *operands, rounding_mode="FULL"), wanted)


def test_squares() -> None:
    def body(w: Writer, x: Any) -> list[Any]:
        return [w.FPowF("8xf32", x, w.constant("8xf32", 2)), w.FPowI("8xf32", x, w.constant("8xi32", 2))]

    assert_same_numbers(np.array(evaluate(body, "8xf32 8xf32", ("f32", SPECIAL))), np.square([SPECIAL] * 2))


@pytest.mark.parametrize(("name", "units"), [("Exp", 16), ("TanH", 2**12), ("Sqrt", 2), ("DivF", 2)])
def test_approximations(name: str, units: int) -> None:
    model = {"Sqrt": np.sqrt, "DivF": np.divide}.get(name) or FUNCTIONS[name]
    operands = [random_floats("f32", N, i, 0, 8) for i in range(model.nin)]
    assert_within(units, "f32", on_floats(name, "f32", *operands, rounding_mode="APPROX"), model(*operands))


def test_flush_to_zero() -> None:
    a, b = np.array([[2.0**-130, -(2.0**-100)], [2.0**20, 2.0**-30]])
    assert_same_numbers(on_floats("MulF", "f32", a, b), a * b)
    assert_same_numbers(on_floats("MulF", "f32", a, b, flush_to_zero=True), [0.0, -0.0])
    assert_same_numbers(on_floats("MinF", "f32", a, b, flush_to_zero=True), [0.0, a[1]])


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("propagates", [False, True])
def test_extremes(element: str, propagates: bool) -> None:
    for name, choose in [("MaxF", max), ("MinF", min)]:
        wanted = [
            choose(
                (x for x in pair if not np.isnan(x)), key=lambda x: (x, math.copysign(1, x)), default=np.nan
            )
            for pair in PAIRS.T
        ]
        wanted = np.where(propagates & np.isnan(PAIRS).any(0), np.nan, wanted)
        assert_same_numbers(on_floats(name, element, *PAIRS, propagate_nan=propagates), wanted)


@pytest.mark.parametrize("element", FLOATS)
def test_integer_power(element: str) -> None:
    base, power = np.array([-2, 0.5, 3, 0]), np.array([3, -4, 2, 0])
    text = tile(element, 4)
    got = evaluate(
        lambda w, x, n: w.FPowI(text, x, n), text, (element, encode(element, base)), ("i32", power)
    )
    assert_array_equal(decode(element, got), base**power)


PREDICATES = {
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "LESS_THAN": operator.lt,
    "LESS_THAN_OR_EQUAL": operator.le,
    "GREATER_THAN": operator.gt,
    "GREATER_THAN_OR_EQUAL": operator.ge,
}


def compare(name: str, how: str, element: str, a: Array, b: Array) -> list[Array]:
    text = tile("i1", len(a))
    return evaluate(
        lambda w, x, y: [getattr(w, name)(text, x, y, predicate, how) for predicate in PREDICATES],
        f"{text} " * len(PREDICATES),
        (element, a),
        (element, b),
    )


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("ordering", ["ORDERED", "UNORDERED"])
def test_float_comparisons(element: str, ordering: str) -> None:
    wanted = [
        np.where(np.isnan(PAIRS).any(0), ordering == "UNORDERED", holds(*PAIRS))
        for holds in PREDICATES.values()
    ]
    assert_array_equal(compare("CmpF", ordering, element, *encode(element, PAIRS)), wanted)


def integer_pairs(element: str, signedness: str) -> Array:
    """Python's integers, in two rows."""
    bits = int(element[1:])
    half = 2 ** (bits - 1)
    values = [0, 1, 3, 7, -1, -5, half - 1, -half]
    values = values if signedness == "Signed" else [value % (2 * half) for value in values]
    return np.array(list(itertools.product(values, repeat=2)), object).T


def wrapped(element: str, values: Any) -> Array:
    return np.array([value % 2**64 for value in values], np.uint64).astype(STORAGE[element])


@pytest.mark.parametrize("element", INTEGERS)
@pytest.mark.parametrize("signedness", ["Signed", "Unsigned"])
def test_integer_comparisons(element: str, signedness: str) -> None:
    a, b = integer_pairs(element, signedness)
    got = compare("CmpI", signedness, element, wrapped(element, a), wrapped(element, b))
    assert_array_equal(got, [holds(a, b) for holds in PREDICATES.values()])


@pytest.mark.parametrize("element", INTEGERS)
@pytest.mark.parametrize("signedness", ["Signed", "Unsigned"])
def test_integer_arithmetic(element: str, signedness: str) -> None:
    bits = int(element[1:])
    size = 2**bits
    a, b = integer_pairs(element, signedness)
    b[(b == 0) | ((a == -size // 2) & (b == -1))] = 2
    counts = b % bits
    quotients = [Fraction(x, y) for x, y in zip(a, b, strict=True)]
    truncated = np.array([math.trunc(x) for x in quotients], object)
    cases: list[tuple[str, str, tuple[str, ...], Any]] = [
        ("AddI", "ab", (), a + b),
        ("SubI", "ab", (), a - b),
        ("MulI", "ab", (), a * b),
        ("MulhiI", "ab", (), (a % size) * (b % size) >> bits),
        ("NegI", "a", (), -a),
        ("AbsI", "a", (), abs((a + size // 2) % size - size // 2)),
        ("AndI", "ab", (), a & b),
        ("OrI", "ab", (), a | b),
        ("XOrI", "ab", (), a ^ b),
        ("ShLI", "ac", (), a << counts),
        ("ShRI", "ac", (signedness,), a >> counts),
        ("MinI", "ab", (signedness,), np.minimum(a, b)),
        ("MaxI", "ab", (signedness,), np.maximum(a, b)),
        ("RemI", "ab", (signedness,), a - truncated * b),
        ("DivI", "ab", (signedness, "ZERO"), truncated),
        ("DivI", "ab", (signedness, "POSITIVE_INF"), map(math.ceil, quotients)),
        ("DivI", "ab", (signedness, "NEGATIVE_INF" if signedness == "Signed" else "ZERO"), a // b),
    ]
    text = tile(element, N)

    def body(w: Writer, *x: Any) -> list[Any]:
        return [
            getattr(w, name)(text, *(x["abc".index(i)] for i in used), *rest) for name, used, rest, _ in cases
        ]

    results = evaluate(
        body, f"{text} " * len(cases), *((element, wrapped(element, x)) for x in (a, b, counts))
    )
    for (name, _, rest, wanted), result in zip(cases, results, strict=True):
        assert_array_equal(result, wrapped(element, wanted), f"{name} {rest}")


def test_truth_values() -> None:
    a, b = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)

    def body(w: Writer, x: Any, y: Any) -> list[Any]:
        logic = [w.AndI("4xi1", x, y), w.OrI("4xi1", x, y), w.XOrI("4xi1", x, y)]
        return [*logic, w.Select("4xi32", x, w.Iota("4xi32"), w.ExtI("4xi32", y, "Signed"))]

    got = evaluate(body, "4xi1 4xi1 4xi1 4xi32", ("i1", a), ("i1", b))
    assert_array_equal(got, [a & b, a | b, a ^ b, [0, -1, 2, 3]])


@pytest.mark.parametrize(("narrow", "wide"), list(itertools.combinations(INTEGERS, 2)))
def test_integer_widths(narrow: str, wide: str) -> None:
    values = np.random.default_rng(0).integers(-(2**63), 2**63, N).astype(STORAGE[wide])

    def body(w: Writer, x: Any) -> list[Any]:
        cut = w.TruncI(tile(narrow, N), x)
        return [w.ExtI(tile(wide, N), cut, signedness) for signedness in ("Signed", "Unsigned")]

    cut = values.astype(STORAGE[narrow])
    assert_array_equal(
        evaluate(body, f"{tile(wide, N)} " * 2, (wide, values)),
        [cut, cut.view(f"u{cut.itemsize}").astype(np.int64)],
    )


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations([*FLOATS, "tf32"], 2)))
def test_float_conversions(source: str, target: str) -> None:
    values = random_floats(source, N - len(SPECIAL), 0)
    text = tile(target, N)
    got = evaluate(lambda w, x: w.FToF(text, x), text, (source, encode(source, [*SPECIAL, *values])))
    assert_same_numbers(decode(target, got), [*SPECIAL, *(rounded(Fraction(x), target) for x in values)])


@pytest.mark.parametrize(
    ("source", "target", "mode"),
    [
        *(("f64", "f32", mode) for mode in ROUNDINGS),
        *(("f32", target, "ZERO") for target in ("tf32", "bf16", "f16")),
    ],
)
def test_directed_conversions(source: str, target: str, mode: str) -> None:
    values = random_floats(source, N, 0)
    text = tile(target, N)
    got = evaluate(lambda w, x: w.FToF(text, x, mode), text, (source, values))
    assert_array_equal(decode(target, got), [rounded(Fraction(x), target, mode) for x in values])


def check_small_format(element: str) -> None:
    """Every finite code, the ties between them, and their neighbours."""
    largest = FORMATS[element].largest
    exact = np.unique(np.clip(small_values(element), -largest, largest)).astype(np.float32)
    ties = (exact[1:] + exact[:-1]) / 2
    values = np.resize(
        np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)]), 1024
    )
    text = tile(element, 1024)

    def body(w: Writer, x: Any) -> list[Any]:
        small = w.FToF(text, x)
        bits = (
            w.Bitcast("1024xi8", small)
            if "f8" in element
            else w.ExtI("1024xi8", w.Bitcast("1024xi4", small), "Unsigned")
        )
        return [bits, w.FToF("1024xf32", small)]

    bits, back = evaluate(body, "1024xi8 1024xf32", ("f32", values))
    wanted = [rounded(Fraction(float(x)), element) for x in values]
    assert_array_equal(decode(element, bits.view(np.uint8)), wanted)
    assert_array_equal(back, wanted)


@pytest.mark.parametrize("element", ["f8e4m3fn", "f8e5m2"])
def test_small_formats(element: str) -> None:
    check_small_format(element)


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("integer", ["i8", "i32", "i64"])
def test_between_floats_and_integers(element: str, integer: str) -> None:
    limit = min(2 ** (int(integer[1:]) - 1), 2**15 if element == "f16" else 2**63)
    whole = np.random.default_rng(0).integers(-limit, limit, N)
    numbers = random_floats(element, N, 0, -0.9 * limit, 0.9 * limit)
    floats, integers = tile(element, N), tile(integer, N)

    def body(w: Writer, n: Any, x: Any) -> list[Any]:
        toward_zero = "NEAREST_INT_TO_ZERO"
        return [
            w.IToF(floats, n, "Signed"),
            w.FToI(integers, x, "Signed", toward_zero),
            w.FToI(integers, w.AbsF(floats, x), "Unsigned", toward_zero),
        ]

    got = evaluate(
        body, f"{floats} {integers} {integers}", (integer, whole), (element, encode(element, numbers))
    )
    assert_array_equal(decode(element, got[0]), [rounded(Fraction(int(n)), element) for n in whole])
    assert_array_equal(got[1:], [numbers.astype(np.int64), abs(numbers).astype(np.int64)])


def test_floats_become_truth_values() -> None:
    values = np.array([0, -0.0, 0.25, -7])
    got = evaluate(lambda w, x: w.FToI("4xi1", x, "Unsigned", "NEAREST_INT_TO_ZERO"), "4xi1", ("f16", values))
    assert_array_equal(got, values.astype(bool))


def test_saturating_and_unsigned_conversions() -> None:
    def body(w: Writer, x: Any) -> list[Any]:
        signed, unsigned = (
            w.FToI("4xi8", x, how, "NEAREST_INT_TO_ZERO", True) for how in ("Signed", "Unsigned")
        )
        return [signed, w.IToF("4xf32", unsigned, "Unsigned"), w.Bitcast("4xi32", x)]

    values = np.array([1e9, -np.inf, np.nan, 200.7], np.float32)
    got = evaluate(body, "4xi8 4xf32 4xi32", ("f32", values))
    assert_array_equal(got, [[127, -128, 0, 127], [255, 0, 0, 200], values.view(np.int32)])
