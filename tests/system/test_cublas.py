"""cuBLAS and cuBLASLt against long-double arithmetic and SciPy."""

import itertools
from typing import Any

import numpy as np
import pytest
import scipy.linalg
from libraries import (
    DTYPES,
    Array,
    Device,
    Library,
    Matrix,
    apply,
    assert_close,
    captured,
    cuda,
    pointers,
    random,
    type_of,
    wide,
)

blas = Library("libcublas.so.13", "cublas")
lt = Library("libcublasLt.so.13", "cublasLt")
every_type = pytest.mark.parametrize("t", DTYPES)
LOWER, UPPER = 0, 1


@pytest.fixture
def h() -> int:
    return blas.new("Create")


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(7)


class Strided(Device):
    def __init__(self, values: Array, step: int) -> None:
        self.step = step
        spread = np.zeros(max(0, (len(values) - 1) * abs(step) + 1), values.dtype)
        spread[::step] = values
        super().__init__(spread)

    def get(self) -> Array:
        return super().get()[:: self.step]


def triangle(n: int, fill: int) -> Array:
    return np.tri(n, dtype=bool) if fill == LOWER else np.tri(n, dtype=bool).T


def packed(a: Array, fill: int) -> Array:
    return np.asarray(a.T[triangle(len(a), fill).T])


def banded(a: Array, below: int, above: int) -> Array:
    band = np.zeros((below + above + 1, a.shape[1]), a.dtype)
    for i, j in zip(*np.nonzero(a), strict=True):
        if -above <= i - j <= below:
            band[above + i - j, j] = a[i, j]
    return band


@every_type
@pytest.mark.parametrize(
    ("n", "incx", "incy", "end"), [(1, 1, 1, ""), (37, 2, -3, "_64"), (140_001, 1, -1, "")]
)
def test_level_1(h: int, rng: np.random.Generator, t: str, n: int, incx: int, incy: int, end: str) -> None:
    x, y, alpha = random(rng, DTYPES[t], n), random(rng, DTYPES[t], n), random(rng, DTYPES[t], 1)
    dx, dy, result, real = Strided(x, incx), Strided(y, incy), alpha.copy(), alpha.real.copy()
    for name, first in [("dotu", x), ("dotc", x.conj())] if t in "CZ" else [("dot", x)]:
        blas[t + name + end](h, n, dx, incx, dy, incy, result)
        assert_close(result, [wide(first) @ wide(y)], 1000)
    sizes = abs(x.real) + abs(x.imag)
    for name, expected in [("nrm2", np.sqrt((abs(wide(x)) ** 2).sum())), ("asum", wide(sizes).sum())]:
        blas[{"C": "Sc", "Z": "Dz"}.get(t, t) + name + end](h, n, dx, incx, real)
        assert_close(real, [expected])
    for name, expected in [("amax", sizes.argmax()), ("amin", sizes.argmin())]:
        position = np.full(1, -1, np.int64 if end else np.int32)
        blas["I" + t.lower() + name + end](h, n, dx, incx, position)
        assert position[0] == expected + 1
    blas[t + "axpy" + end](h, n, alpha, dx, incx, dy, incy)
    blas[t + "scal" + end](h, n, alpha, dx, incx)
    blas[t + "swap" + end](h, n, dx, incx, dy, incy)
    blas[t + "rot" + end](h, n, dx, incx, dy, incy, cosine := alpha.real * 0 + 0.5, alpha)
    x, y = y + alpha * x, alpha * x
    assert_close(dx.get(), cosine * x + alpha * y)
    assert_close(dy.get(), cosine * y - alpha.conj() * x)
    blas[t + "copy" + end](h, n, dx, incx, dy, incy)
    assert (dx.get() == dy.get()).all()


def test_rotations_clear_the_second_element(h: int) -> None:
    a, b, c, s = (np.array([value]) for value in (3.0, -4.0, 0.0, 0.0))
    blas.Drotg(h, a, b, c, s)
    assert_close(np.concatenate([a, b, c, s]), [-5, -1 / 0.6, -0.6, 0.8])
    param, x, y = np.zeros(5), Device(np.array([3.0])), Device(np.array([5.0]))
    blas.Drotmg(h, np.array([2.0]), np.array([7.0]), first := np.array([3.0]), np.array([5.0]), param)
    blas.Drotm(h, 1, x, 1, y, 1, param)
    assert_close(np.concatenate([x.get(), y.get()]), [first[0], 0])


@every_type
def test_general_matrix_vector(h: int, rng: np.random.Generator, t: str) -> None:
    for op, (m, n) in itertools.product(range(3), [(13, 7), (500, 310)]):
        a, (alpha, beta) = np.triu(np.tril(random(rng, DTYPES[t], m, n), 2), -3), random(rng, DTYPES[t], 2, 1)
        y, x = (random(rng, DTYPES[t], size) for size in apply(op, a).shape)
        for name, band, stored in [("gemv", (), Matrix(a)), ("gbmv", (3, 2), Matrix(banded(a, 3, 2)))]:
            blas[t + name](
                h,
                op,
                m,
                n,
                *band,
                alpha,
                stored,
                stored.ld,
                Strided(x, -2),
                -2,
                beta,
                dy := Strided(y, -1),
                -1,
            )
            assert_close(dy.get(), alpha * (apply(op, wide(a)) @ x) + beta * y)
        da = Matrix(a)
        blas[t + ("gerc" if t in "CZ" else "ger")](
            h, m, n, alpha, Strided(a[:, 0], -1), -1, Strided(a[1], 2), 2, da, da.ld
        )
        assert_close(da.get(), a + alpha * np.outer(a[:, 0], a[1].conj()))


@every_type
@pytest.mark.parametrize("fill", [LOWER, UPPER])
def test_structured_matrix_vector(h: int, rng: np.random.Generator, t: str, fill: int) -> None:
    n, k, half = 19, 4, triangle(19, fill)
    a = np.triu(np.tril(random(rng, DTYPES[t], n, n), k), -k)
    (x, y), (alpha, beta) = random(rng, DTYPES[t], 2, n), random(rng, DTYPES[t], 2, 1)

    def storages(matrix: Array) -> list[tuple[Any, ...]]:
        full, band = (
            Matrix(np.where(half, matrix, np.nan).astype(a.dtype)),
            Matrix(banded(matrix, k * (1 - fill), k * fill)),
        )
        return [((), full, full.ld), ((k,), band, band.ld), ((), Device(packed(matrix, fill)))]

    kinds = (
        [(["hemv", "hbmv", "hpmv"], a + a.conj().T), (["symv"], a + a.T)]
        if t in "CZ"
        else [(["symv", "sbmv", "spmv"], a + a.T)]
    )
    for names, matrix in kinds:
        for name, (band, *stored) in zip(names, storages(matrix), strict=False):
            blas[t + name](
                h, fill, n, *band, alpha, *stored, Strided(x, 2), 2, beta, dy := Strided(y, -1), -1
            )
            assert_close(dy.get(), alpha * (wide(matrix) @ x) + beta * y)

    matrix = (a / 4 * half + np.eye(n) * 2).astype(a.dtype)
    for op, (name, (band, *stored)) in itertools.product(
        range(3), zip(["tr", "tb", "tp"], storages(matrix), strict=True)
    ):
        blas[t + name + "mv"](h, fill, op, 0, n, *band, *stored, dx := Strided(x, -2), -2)
        assert_close(dx.get(), apply(op, wide(matrix)) @ x)
        blas[t + name + "sv"](h, fill, op, 0, n, *band, *stored, dx, -2)
        assert_close(dx.get(), x)

    for name in ["syr", "syr2", *(["her", "her2", "hpr", "hpr2"] if t in "CZ" else ["spr", "spr2"])]:
        op, is_packed = (2 if name[0] == "h" else 1), name[1] == "p"
        start, factor = a + apply(op, a), alpha.real.copy() if name in ("her", "hpr") else alpha
        term = factor * np.outer(x, apply(op, y if "2" in name else x))
        expected = np.where(half, start + term + (apply(op, term) if "2" in name else 0), start)
        da = Device(packed(start, fill)) if is_packed else Matrix(start)
        vectors = [Strided(x, -2), -2, Strided(y, 1), 1][: 4 if "2" in name else 2]
        blas[t + name](h, fill, n, factor, *vectors, da, *([] if is_packed else [n + 3]))
        assert_close(da.get(), packed(expected, fill) if is_packed else expected)


@every_type
def test_gemm(h: int, rng: np.random.Generator, t: str) -> None:
    shapes = [(200, 170, 90), (9, 1, 5), (4, 3, 0), *rng.integers(1, 40, (6, 3))]
    for (opa, opb), (m, n, k) in zip(itertools.product(range(3), repeat=2), shapes, strict=True):
        a, b, c = (random(rng, DTYPES[t], *shape) for shape in [(m, k), (k, n), (m, n)])
        alpha, beta = random(rng, DTYPES[t], 2, 1)
        da, db, dc, fresh = Matrix(apply(opa, a)), Matrix(apply(opb, b)), Matrix(c), Matrix(c * np.nan)
        blas[t + "gemm"](h, opa, opb, m, n, k, alpha, da, da.ld, db, db.ld, beta, dc, dc.ld)
        assert_close(dc.get(), alpha * (wide(a) @ b) + beta * c)
        blas[t + "gemm_64"](h, opa, opb, m, n, k, alpha, da, da.ld, db, db.ld, beta * 0, fresh, dc.ld)
        assert_close(fresh.get(), alpha * (wide(a) @ b))


@every_type
def test_batched_gemm(h: int, rng: np.random.Generator, t: str) -> None:
    a, b, c = (random(rng, DTYPES[t], 40, 40, 40) for _ in range(3))
    one, expected = np.ones(1, a.dtype), wide(b) @ a[0] + c
    blas[t + "gemmStridedBatched"](
        h, 0, 0, 40, 40, 40, one, Device(a), 40, 0, Device(b), 40, 1600, one, dc := Device(c), 40, 1600, 40
    )
    assert_close(dc.get(), expected)
    results = [Device(each) for each in c]
    lists = pointers([Device(a[0])] * 40), pointers([Device(each) for each in b])
    blas[t + "gemmBatched"](
        h, 0, 0, 40, 40, 40, one, lists[0], 40, lists[1], 40, one, pointers(results), 40, 40
    )
    assert_close(np.array([each.get() for each in results]), expected)


@every_type
@pytest.mark.parametrize(("n", "k"), [(1, 1), (45, 0), (45, 17), (210, 110)])
def test_symmetric_updates_touch_one_triangle(
    h: int, rng: np.random.Generator, t: str, n: int, k: int
) -> None:
    a, b, c = (random(rng, DTYPES[t], n, size) for size in (k, k, n))
    for name in ["syrk", "syr2k", "syrkx", *(["herk", "her2k", "herkx"] if t in "CZ" else [])]:
        op, (alpha, beta) = (2 if name[0] == "h" else 1), random(rng, DTYPES[t], 2, 1)
        alpha, beta = alpha.real.copy() if name == "herk" else alpha, beta.real.copy() if op == 2 else beta
        term = alpha * (wide(a) @ apply(op, a if name[3:] == "k" else b))
        expected = term + (apply(op, term) if "2" in name else 0) + beta * c
        if op == 2:
            np.fill_diagonal(expected, expected.diagonal().real)
        for fill, trans in itertools.product([LOWER, UPPER], [0, op]):
            da, db, dc, half = Matrix(apply(trans, a)), Matrix(apply(trans, b)), Matrix(c), triangle(n, fill)
            blas.SetPointerMode(h, fill)
            scalars = [Device(each) if fill else each for each in (alpha, beta)]
            blas[t + name + ("_64" if trans else "")](
                h,
                fill,
                trans,
                n,
                k,
                scalars[0],
                da,
                da.ld,
                *([] if name[3:] == "k" else [db, db.ld]),
                scalars[1],
                dc,
                dc.ld,
            )
            assert_close(dc.get()[half], expected[half])
            assert (dc.get()[~half] == c[~half]).all()


@every_type
def test_structured_products(h: int, rng: np.random.Generator, t: str) -> None:
    for side, fill, op in itertools.product(range(2), range(2), range(3)):
        m, n = (150, 110) if op == side else (9, 21)
        size, unit = n if side else m, op % 2
        a = (random(rng, DTYPES[t], size, size) / size + np.eye(size) * 2).astype(DTYPES[t])
        b, (alpha, beta) = random(rng, DTYPES[t], m, n), random(rng, DTYPES[t], 2, 1)
        used = a * triangle(size, fill)
        if unit:
            np.fill_diagonal(used, 1)
        da, db, dc = Matrix(a), Matrix(b), Matrix(b * np.nan)
        blas[t + "trmm"](h, side, fill, op, unit, m, n, alpha, da, da.ld, db, db.ld, dc, dc.ld)
        assert_close(dc.get(), alpha * (wide(b) @ apply(op, used) if side else apply(op, used) @ wide(b)))
        blas[t + "trsm"](h, side, fill, op, unit, m, n, 1 / alpha, da, da.ld, dc, dc.ld)
        assert_close(dc.get(), b)
        whole = a + apply(max(op, 1), a)
        name = "hemm" if op == 2 and t in "CZ" else "symm"
        blas[t + name](
            h,
            side,
            fill,
            m,
            n,
            alpha,
            Matrix(whole * triangle(size, fill)),
            da.ld,
            db,
            db.ld,
            beta,
            dc,
            dc.ld,
        )
        assert_close(dc.get(), alpha * (wide(b) @ whole if side else whole @ wide(b)) + beta * b)


@every_type
def test_elementwise(h: int, rng: np.random.Generator, t: str) -> None:
    (a, b), (alpha, beta) = random(rng, DTYPES[t], 2, 70, 70), random(rng, DTYPES[t], 2, 1)
    blas[t + "geam"](h, 2, 0, 70, 70, alpha, Matrix(a), 73, beta, Matrix(b), 73, dc := Matrix(a), 73)
    assert_close(dc.get(), alpha * a.conj().T + beta * b)
    blas[t + "dgmm"](h, "SIDE_RIGHT", 70, 70, Matrix(a), 73, Strided(b[0], -2), -2, dc, 73)
    assert_close(dc.get(), a * b[0])
    blas[t + "trttp"](h, LOWER, 70, Matrix(a), 73, listed := Device(packed(b, LOWER)))
    blas[t + "tpttr"](h, LOWER, 70, listed, dc := Matrix(b), 73)
    assert (listed.get() == packed(a, LOWER)).all() and (dc.get() == np.tril(a) + np.triu(b, 1)).all()


@every_type
def test_batched_lu(h: int, rng: np.random.Generator, t: str) -> None:
    n = 23
    a, b = random(rng, DTYPES[t], 3, n, n), random(rng, DTYPES[t], n, 2)
    a[2, :, 4] = 0
    factors, pivots, info = (
        [Matrix(each) for each in a],
        Device(np.zeros((3, n), np.int32)),
        Device(np.ones(3, np.int32)),
    )
    blas[t + "matinvBatched"](
        h, n, pointers(factors), n + 3, pointers([inverse := Matrix(a[0])]), n + 3, info, 1
    )
    assert_close(inverse.get(), np.linalg.inv(a[0]), 5000)
    blas[t + "getrfBatched"](h, n, pointers(factors), n + 3, pivots, info, 3)
    lu, order = scipy.linalg.lu_factor(a[1])
    assert list(info.get()) == [0, 0, 5] and (pivots.get()[1] == order + 1).all()
    assert_close(factors[1].get(), lu, 1000)
    for op in range(3):
        blas[t + "getrsBatched"](
            h,
            op,
            n,
            2,
            pointers(factors),
            n + 3,
            pivots,
            pointers([x := Matrix(b)]),
            n + 3,
            np.ones(1, np.int32),
            1,
        )
        assert_close(x.get(), np.linalg.solve(apply(op, a[0]), b), 5000)
    blas[t + "getriBatched"](
        h,
        n,
        pointers(factors),
        n + 3,
        pivots,
        pointers(inverses := [Matrix(each) for each in a]),
        n + 3,
        info,
        3,
    )
    assert_close(inverses[1].get(), np.linalg.inv(a[1]), 5000)
    assert list(info.get()) == [0, 0, 5]


def test_mixed_precision(h: int, rng: np.random.Generator) -> None:
    def product(a: Array, b: Array, c: Array, compute: str, scale: Any, inputs: int | str) -> Array:
        da, db, dc = (Matrix(each, padding=4) for each in (a, b, c))
        one = np.ones(1, scale)
        blas.GemmEx(
            h,
            0,
            0,
            *c.shape,
            len(b),
            one,
            da,
            inputs,
            da.ld,
            db,
            inputs,
            db.ld,
            one,
            dc,
            type_of(c),
            dc.ld,
            compute,
            -1,
        )
        return dc.get()

    a, b, c = (
        random(rng, np.float32, 20, 300),
        random(rng, np.float32, 300, 9),
        random(rng, np.float32, 20, 9),
    )
    ah, bh, ch = a.astype("f2"), b.astype("f2"), c.astype("f2")
    assert_close(product(ah, bh, c, "COMPUTE_32F", "f4", "R_16F"), wide(ah) @ bh + c)
    assert_close(product(ah, bh, ch, "COMPUTE_16F", "f2", "R_16F"), wide(ah) @ bh + ch, 1)
    tops = [(each.view("u4") >> 16).astype("u2") for each in (a, b)]
    ab, bb = ((top.astype("u4") << 16).view("f4") for top in tops)
    assert_close(product(tops[0], tops[1], c, "COMPUTE_32F", "f4", "R_16BF"), wide(ab) @ bb + c)
    # TF32 has the ten fraction bits of a half.
    assert_close(
        product(
            ah.astype("f4") * np.float32(1.0001), bh.astype("f4"), c, "COMPUTE_32F_FAST_TF32", "f4", "R_32F"
        ),
        wide(ah) @ bh + c,
        20,
    )
    ai, bi, ci = (a * 127).astype("i1"), (b * 127).astype("i1"), (c * 2**30).astype("i4")
    assert (product(ai, bi, ci, "COMPUTE_32I", "i4", "R_8I") == ai.astype("i8") @ bi + ci).all()


def test_every_half_rounds_as_numpy_does(h: int) -> None:
    halves = np.arange(1 << 16).astype("u2").view("f2")
    for factor in np.array([[1], [1.5], [0.3], [2**-10]], "f4"):
        blas.ScalEx(h, len(halves), factor, "R_32F", scaled := Device(halves), "R_16F", 1, "R_32F")
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(scaled.get(), (halves.astype("f4") * factor).astype("f2"))


def test_refusals_say_why(h: int, capfd: pytest.CaptureFixture[str]) -> None:
    one, a = np.ones(1), Device(np.ones(16))
    blas.Dgemm(h, 0, 0, 4, 4, 4, one, a, 3, a, 4, one, a, 4, status="INVALID_VALUE")
    assert (
        "nogpu: cublasDgemm: the leading dimension of A is 3, and must be at least 4"
        in capfd.readouterr().err
    )
    blas.Dsyrk(h, 0, 0, -1, 4, one, a, 4, one, a, 4, status="INVALID_VALUE")
    blas.Zherk(h, 0, "OP_T", 1, 1, one, a, 4, one, a, 4, status="INVALID_VALUE")
    blas.Dgemv(h, 0, 4, 4, one, a, 4, a, 0, one, a, 1, status="INVALID_VALUE")
    blas.Ddot(h, 4, np.ones(4), 1, a, 1, one, status="INVALID_VALUE")
    blas.GemmEx(
        h,
        0,
        0,
        1,
        1,
        1,
        one,
        a,
        "R_64F",
        1,
        a,
        "R_64F",
        1,
        one,
        a,
        "R_32F",
        1,
        "COMPUTE_32F",
        -1,
        status="NOT_SUPPORTED",
    )
    blas.Uint8gemmBias(h, status="NOT_SUPPORTED")
    blas.Destroy(h)
    blas.Dscal(h, 4, one, a, 1, status="NOT_INITIALIZED")
    assert len(capfd.readouterr().err.splitlines()) == 7
    assert (a.get() == 1).all()


def matmul(
    a: Array, b: Array, c: Array, settings: dict[str, int], row_major: bool = False, status: str = ""
) -> Array:
    """2 A B - C, with A stored transposed."""
    descriptor = lt.new("MatmulDescCreate", "COMPUTE_32F", "R_32F")
    for name, value in (settings | {"TRANSA": 1}).items():
        size = 8 if name.endswith(("POINTER", "LD")) else 4
        lt.MatmulDescSetAttribute(descriptor, "MATMUL_DESC_" + name, np.array([value]), size)
    operands: list[Any] = []
    for values in (a.T, b, c, c * 0):
        matrix = Matrix(values, row_major)
        operands += [matrix, lt.new("MatrixLayoutCreate", type_of(values), *values.shape, matrix.ld)]
        lt.MatrixLayoutSetAttribute(operands[-1], "MATRIX_LAYOUT_ORDER", np.array([row_major], "i4"), 4)
    lt.Matmul(
        lt.new("Create"),
        descriptor,
        np.array([2], "f4"),
        *operands[:4],
        np.array([-1], "f4"),
        *operands[4:],
        None,
        None,
        0,
        None,
        status=status,
    )
    return np.asarray(operands[-2].get())


def test_matmul_in_a_graph_reads_device_scalars_on_each_replay(rng: np.random.Generator) -> None:
    a, stream = random(rng, np.float32, 50, 50), cuda.new("StreamCreate")
    alpha, beta, source, result = Device(np.zeros(1, "f4")), Device(np.zeros(1, "f4")), Matrix(a), Matrix(a)
    handle, descriptor = lt.new("Create"), lt.new("MatmulDescCreate", "COMPUTE_32F", "R_32F")
    layout = lt.new("MatrixLayoutCreate", "R_32F", 50, 50, source.ld)
    lt.MatmulDescSetAttribute(descriptor, "MATMUL_DESC_POINTER_MODE", np.ones(1, "i4"), 4)
    with captured(stream) as replay:
        operands = source, layout, source, layout, beta, result, layout, result, layout
        lt.Matmul(handle, descriptor, alpha, *operands, None, None, 0, stream)
    assert (result.get() == a).all()
    for factor in (2, -3):
        alpha.set(np.array([factor], "f4"))
        replay()
        assert_close(result.get(), factor * (wide(a) @ a))


def gelu(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_matmul_epilogues(rng: np.random.Generator, dtype: Any) -> None:
    m, n, k = 203, 150, 80
    a, b, c, bias = (
        random(rng, dtype, m, k) / 4,
        random(rng, dtype, k, n),
        random(rng, dtype, m, n),
        random(rng, dtype, m, 1),
    )
    plain, slack = 2 * (wide(a) @ b) - c, 30 if dtype == np.float32 else 1
    vector, aux, mask = Device(bias), Matrix(c, padding=5), Device(np.zeros((n, 32), np.uint8))
    relu, relu_gradient, biased, bias_gradient, gelu_bit, gelu_gradient, auxiliary = 2, 8, 4, 16, 32, 64, 128

    def run(epilogue: int, extra: Device = aux, ld: int = aux.ld, status: str = "") -> Array:
        settings = {
            "BIAS_POINTER": vector.address,
            "EPILOGUE_AUX_POINTER": extra.address,
            "EPILOGUE_AUX_LD": ld,
        }
        return matmul(a, b, c, settings | {"EPILOGUE": epilogue}, status=status)

    assert_close(matmul(a, b, c, {}, row_major=True), plain, slack)
    assert_close(run(gelu_bit | biased | auxiliary), gelu(plain + bias), slack)
    assert_close(aux.get(), plain + bias, slack)
    assert_close(run(relu | biased | auxiliary, mask, 256), np.maximum(plain + bias, 0), slack)
    bits = np.unpackbits(mask.get(), axis=1, bitorder="little")[:, :m].T
    assert (bits == (plain + bias > 0))[abs(plain + bias) > 1e-4].all()
    assert_close(run(relu_gradient | auxiliary, mask, 256), plain * bits, slack)
    gradient = plain * gelu(wide(aux.get()) + 1e-9j).imag / 1e-9
    assert_close(run(gelu_gradient | bias_gradient | auxiliary), gradient, slack)
    assert_close(vector.get()[:, 0], gradient.sum(1), slack)
    for name, sums in [("BGRADA", wide(a).sum(1)), ("BGRADB", wide(b).sum(0))]:
        assert_close(run(lt.constant("EPILOGUE_" + name)), plain, slack)
        assert_close(vector.get()[: len(sums), 0], sums, slack)
    run(relu | auxiliary, mask, 208, status="INVALID_VALUE")
    matmul(a, b[1:], c, {}, status="INVALID_VALUE")
