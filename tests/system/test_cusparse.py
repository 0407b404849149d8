"""cuSPARSE against SciPy."""

import itertools
import math
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import scipy.sparse as sp
from conftest import Nogpu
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
    random,
    type_of,
)

sparse = Library("libcusparse.so.12", "cusparse")
every_type = pytest.mark.parametrize("t", DTYPES)
FORMATS = ["csr", "csc", "coo"]


@pytest.fixture
def h() -> int:
    return sparse.new("Create")


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(11)


def buffer() -> Device:
    return Device(np.zeros(1024, np.uint8))


def scattered(rng: np.random.Generator, dtype: Any, m: int, n: int, count: int) -> Any:
    """Long rows first, and many empty ones last."""
    places = (rng.random(count) ** 4 * m).astype(int), rng.integers(0, max(n, 1), count)
    return sp.coo_array((random(rng, dtype, count), places), (m, n)).tocsr()


def mesh(*sides: int) -> Any:
    graph = sp.csr_array((1, 1))
    for side in sides:
        graph = sp.kronsum(graph, sp.diags_array([np.ones(side - 1)] * 2, offsets=[-1, 1]))
    graph = sp.csr_array(graph)
    graph.eliminate_zeros()
    return graph


def shuffled(rng: np.random.Generator, a: Any) -> Any:
    """With the entries of each row or column out of order."""
    order = np.lexsort((rng.random(a.nnz), np.repeat(np.arange(len(a.indptr) - 1), np.diff(a.indptr))))
    return type(a)((a.data[order], a.indices[order], a.indptr), a.shape)


class Sparse:
    def __init__(self, a: Any, index: Any = np.int32, base: int = 0) -> None:
        arrays = (a.row, a.col) if a.format == "coo" else (a.indptr, a.indices)
        self.outer, self.inner = (Device(each.astype(index) + base) for each in arrays)
        self.values = Device(a.data)
        kinds = ["INDEX_32I" if index == np.int32 else "INDEX_64I"] * (1 if a.format == "coo" else 2)
        self.arrays = self.values, self.outer, self.inner
        self.handle = sparse.new(
            "Create" + a.format.title(),
            *a.shape,
            a.nnz,
            self.outer,
            self.inner,
            self.values,
            *kinds,
            base,
            type_of(a.data),
        )

    def triangle(self, upper: int, unit: int) -> int:
        for attribute, value in enumerate([upper, unit]):
            sparse.SpMatSetAttribute(self.handle, attribute, np.array([value], np.int32), 4)
        return self.handle


def dense(values: Array, row_major: bool, padding: int = 3) -> tuple[Matrix, int]:
    matrix = Matrix(values, row_major, padding)
    return matrix, sparse.new(
        "CreateDnMat",
        *values.shape,
        matrix.ld,
        matrix,
        type_of(values),
        "ORDER_ROW" if row_major else "ORDER_COL",
    )


def vector(values: Array) -> tuple[Device, int]:
    device = Device(values)
    return device, sparse.new("CreateDnVec", len(values), device, type_of(values))


def general(base: int = 0) -> int:
    descriptor = sparse.new("CreateMatDescr")
    sparse.SetMatIndexBase(descriptor, base)
    return descriptor


@every_type
@pytest.mark.parametrize("form", FORMATS)
def test_products(h: int, rng: np.random.Generator, t: str, form: str) -> None:
    shapes = [(0, 5, 0), (6, 0, 0), (7, 9, 0), (40, 33, 200), (300, 9000, 20_000)]
    for (m, k, count), op in itertools.product(shapes, range(3)):
        a = scattered(rng, DTYPES[t], m, k, count)
        stored = apply(op, a).asformat(form)
        base, opb, n = rng.integers(2), rng.integers(3), rng.choice([1, 3, 16, 47, 150])
        da = Sparse(
            stored if form == "coo" else shuffled(rng, stored),
            [np.int32, np.int64][rng.integers(2)],
            int(base),
        )
        b, c, (alpha, beta) = (
            random(rng, a.dtype, k, n),
            random(rng, a.dtype, m, n),
            random(rng, a.dtype, 2, 1),
        )
        product = alpha * (a.astype(np.result_type(a.dtype, "f8")) @ b)
        for b_rows, c_rows in itertools.product([False, True], repeat=2):
            dc, hc = dense(c if b_rows else c * np.nan, c_rows)
            sparse.SpMM(
                h,
                op,
                opb,
                alpha,
                da.handle,
                dense(apply(int(opb), b), b_rows)[1],
                beta * b_rows,
                hc,
                type_of(b),
                0,
                None,
            )
            assert_close(dc.get(), product + beta * c * b_rows)
        dy, hy = vector(c[:, 0])
        sparse.SpMV(h, op, alpha, da.handle, vector(b[:, 0])[1], beta, hy, type_of(b), 0, None)
        assert_close(dy.get(), (product + beta * c)[:, 0])


def test_narrow_products(h: int, rng: np.random.Generator) -> None:
    a = sp.csr_array(rng.integers(-9, 9, (20, 30)).astype(np.int8))
    b = rng.integers(-9, 9, (30, 5)).astype(np.int8)
    for output in (np.int32, np.float32):
        (dc, hc), one = dense(np.ones((20, 5), output), False), np.ones(1, output)
        sparse.SpMM(h, 0, 0, one, Sparse(a).handle, dense(b, True)[1], one, hc, type_of(one), 0, None)
        assert (dc.get() == a.toarray().astype(int) @ b + 1).all()


def alg3_bits() -> str:
    """A large product with rows longer than a piece, checked and then summed as integers."""
    rng, sums = np.random.default_rng(3), []
    for dtype in (np.float32, np.float64):
        a, b, one = (
            scattered(rng, dtype, 40_000, 30_000, 300_000),
            random(rng, dtype, 30_000, 64),
            np.ones(1, dtype),
        )
        dc, hc = dense(np.zeros((40_000, 64), dtype), True, 0)
        sparse.SpMM(
            sparse.new("Create"),
            0,
            0,
            one,
            Sparse(a).handle,
            dense(b, True)[1],
            one * 0,
            hc,
            type_of(b),
            "SPMM_CSR_ALG3",
            buffer(),
        )
        assert_close(dc.get(), a.astype("f8") @ b)
        sums.append(dc.get().view(np.uint32).sum(dtype=np.uint64))
    return str(sums)


def test_alg3_gives_the_same_bits_on_any_number_of_threads(nogpu: Nogpu) -> None:
    command = [sys.executable, "-c", "import test_cusparse; print(test_cusparse.alg3_bits())"]
    threads = "1" if len(os.sched_getaffinity(0)) > 1 else "3"
    other = nogpu.execute(*command, env={"NOGPU_THREADS": threads, "PYTHONPATH": str(Path(__file__).parent)})
    assert other.stdout.strip() == alg3_bits()


def dominant(rng: np.random.Generator, dtype: Any, pattern: Any) -> Any:
    a = sp.csr_array((random(rng, dtype, pattern.nnz), pattern.indices, pattern.indptr), pattern.shape)
    return sp.csr_array(a + sp.diags_array(abs(a).sum(0) + abs(a).sum(1) + 2)).astype(dtype)


def part(a: Any, upper: int, unit: int) -> Any:
    strict = sp.triu(a, 1) if upper else sp.tril(a, -1)
    return strict + sp.diags_array(np.ones(a.shape[0]) if unit else a.diagonal())


@every_type
@pytest.mark.parametrize("algorithm", ["SPSV_ALG1", "SPSV_ALG2"])
def test_triangular_solves(h: int, rng: np.random.Generator, t: str, algorithm: str) -> None:
    patterns = [
        mesh(3, 4),
        mesh(300, 60),
        mesh(24, 24, 24),
        mesh(30_000),
        scattered(rng, "f8", 20_000, 20_000, 90_000).T.tocsr(),
        band([20_000, 20_050], 45_000),
    ]
    for case, (pattern, upper) in enumerate(itertools.product(patterns, range(2))):
        op, unit, form = case % 3, case // 3 % 2, FORMATS[case % 4 % 3]
        a = dominant(rng, DTYPES[t], pattern) / (16 if unit else 1)
        stored = shuffled(rng, a) if case % 4 == 3 else a.asformat(form)
        x, alpha = random(rng, a.dtype, a.shape[0]), random(rng, a.dtype, 1)
        (dy, hy), descriptor = vector(x * np.nan), sparse.new("SpSV_createDescr")
        matrix = Sparse(stored, [np.int32, np.int64][case % 2], case // 2 % 2).triangle(upper, unit)
        call = h, op, alpha, matrix, vector(x)[1], hy, type_of(x), algorithm, descriptor
        sparse.SpSV_analysis(*call, buffer())
        diagonal = a.diagonal() * 3
        updates = [
            (None, a),
            (stored.data / 2, a / 2),
            (diagonal, a / 2 + sp.diags_array(diagonal - a.diagonal() / 2)),
        ]
        for step, (values, now) in enumerate(updates):
            if values is not None:
                sparse.SpSV_updateMatrix(h, descriptor, Device(values), step - 1)
            sparse.SpSV_solve(*call)
            assert_close((apply(op, part(now, upper, unit)) @ dy.get()).astype(a.dtype), alpha * x, 1000)


@every_type
def test_solves_with_many_sides(h: int, rng: np.random.Generator, t: str) -> None:
    a, one = dominant(rng, DTYPES[t], mesh(50, 50)), np.ones(1, DTYPES[t])
    b = random(rng, a.dtype, 2500, 9)
    for op, rows in itertools.product(range(3), [False, True]):
        dc, hc = dense(b, rows)
        hb = hc if op == 0 else dense(b.T, True)[1]
        call = (
            h,
            op,
            min(op, 1),
            one,
            Sparse(a).triangle(rows, 0),
            hb,
            hc,
            type_of(b),
            0,
            sparse.new("SpSM_createDescr"),
        )
        sparse.SpSM_analysis(*call, buffer())
        sparse.SpSM_solve(*call)
        assert_close((apply(op, part(a, rows, 0)) @ dc.get()).astype(a.dtype), b)


@every_type
def test_sampled_product(h: int, rng: np.random.Generator, t: str) -> None:
    c, (alpha, beta) = scattered(rng, DTYPES[t], 200, 300, 9000), random(rng, DTYPES[t], 2, 1)
    a, b = random(rng, c.dtype, 200, 21), random(rng, c.dtype, 21, 300)
    for op, rows in itertools.product(range(2), [False, True]):
        dc = Sparse(c, base=op)
        sparse.SDDMM(
            h,
            op,
            op,
            alpha,
            dense(apply(op, a), rows)[1],
            dense(apply(op, b), rows)[1],
            beta,
            dc.handle,
            type_of(a),
            0,
            None,
        )
        assert_close(dc.values.get(), alpha * (a @ b)[c.tocoo().coords] + beta * c.data)


@pytest.mark.parametrize(("form", "base"), list(itertools.product(FORMATS, range(2))))
def test_dense_conversions(h: int, rng: np.random.Generator, form: str, base: int) -> None:
    a = scattered(rng, np.float32, 30, 20, 100).asformat(form)
    (da, ha), given = dense(np.ones(a.shape, a.dtype), bool(base)), Sparse(a, base=base)
    sparse.SparseToDense(h, given.handle, ha, 0, None)
    assert (da.get() == a.toarray()).all()
    made, nnz = Sparse(a * 0, base=base), np.zeros(1, np.int64)
    for array in made.arrays:
        array.like[:] = 0
    blank = [Device(array.like) for array in (made.outer, made.inner, made.values)]
    sparse[form.title() + "SetPointers"](made.handle, *blank)
    sparse.DenseToSparse_analysis(h, ha, made.handle, 0, None)
    sparse.SpMatGetSize(made.handle, None, None, nnz)
    sparse.DenseToSparse_convert(h, ha, made.handle, 0, None)
    assert nnz[0] == a.nnz
    for actual, expected in zip(blank, [given.outer, given.inner, given.values], strict=True):
        assert (actual.get() == expected.get()).all()


@pytest.mark.parametrize("base", range(2))
def test_index_conversions(h: int, rng: np.random.Generator, base: int) -> None:
    a = scattered(rng, np.float64, 30, 20, 100)
    da, csc = Sparse(a, base=base), Sparse(a.tocsc(), base=base)
    results = [Device(array.like * 0) for array in csc.arrays]
    sparse.Csr2cscEx2(h, 30, 20, a.nnz, *da.arrays, *results, "R_64F", "ACTION_NUMERIC", base, 1, None)
    assert all(
        (actual.get() == expected.get()).all() for actual, expected in zip(results, csc.arrays, strict=True)
    )
    sparse.Xcsr2coo(h, da.outer, a.nnz, 30, rows := Device(da.inner.like), base)
    sparse.Xcoo2csr(h, rows, a.nnz, 30, offsets := Device(da.outer.like * 0), base)
    assert (rows.get() == a.tocoo().row + base).all() and (offsets.get() == a.indptr + base).all()
    mixed = Sparse(shuffled(rng, a), base=base)
    sparse.CreateIdentityPermutation(h, a.nnz, order := Device(rows.like))
    sparse.Xcsrsort(h, 30, 20, a.nnz, general(base), mixed.outer, mixed.inner, order, None)
    assert (mixed.inner.get() == a.indices + base).all() and (mixed.values.get()[order.get()] == a.data).all()
    sparse.XcoosortByColumn(h, 30, 20, a.nnz, rows, mixed.inner, order, None)
    assert (rows.get() == csc.inner.get()).all() and (
        mixed.values.get()[order.get()] == csc.values.get()
    ).all()


def test_sparse_vectors(h: int) -> None:
    values, (dy, hy), result = Device(np.array([2.0, 3.0])), vector(np.arange(4.0)), np.zeros(1)
    hx = sparse.new("CreateSpVec", 4, 2, Device(np.array([2, 4], np.int32)), values, "INDEX_32I", 1, "R_64F")
    sparse.SpVV(h, 0, hx, hy, result, "R_64F", None)
    sparse.Axpby(h, np.array([10.0]), hx, np.array([2.0]), hy)
    assert result[0] == 11 and list(dy.get()) == [0, 22, 4, 36]
    sparse.Gather(h, hy, hx)
    sparse.Scatter(h, hx, (other := vector(np.ones(4)))[1])
    assert list(other[0].get()) == [1, 22, 1, 36]


def factorise(h: int, name: str, a: Any, base: int, pivot: int = -1) -> Any:
    da, info, position = (
        Sparse(a, base=base),
        sparse.new(f"Create{name[1:].title()}Info"),
        np.zeros(1, np.int32),
    )
    call = h, a.shape[0], a.nnz, general(base), *da.arrays, info, 0, buffer()
    sparse[name](*call, status="INVALID_VALUE")
    sparse[name + "_analysis"](*call)
    sparse[name](*call)
    sparse[f"X{name[1:]}_zeroPivot"](h, info, position, status="ZERO_PIVOT" if pivot >= 0 else "")
    assert position[0] == pivot
    return sp.csr_array((da.values.get(), a.indices, a.indptr), a.shape)


@every_type
def test_incomplete_factors_reproduce_the_matrix_on_its_pattern(
    h: int, rng: np.random.Generator, t: str
) -> None:
    a = dominant(rng, DTYPES[t], scattered(rng, "f8", 60, 60, 500))
    lu = factorise(h, t + "csrilu02", a, 0)
    assert_close(
        (part(lu, 0, 1) @ part(lu, 1, 0)).toarray()[a.nonzero()].astype(a.dtype), a.toarray()[a.nonzero()]
    )
    a = sp.csr_array(a + a.conj().T)
    lower = sp.tril(factorise(h, t + "csric02", a, 1))
    assert_close((lower @ lower.conj().T).toarray()[a.nonzero()], a.toarray()[a.nonzero()])


@pytest.mark.parametrize("name", ["Dcsrilu02", "Dcsric02"])
def test_zero_pivots(h: int, name: str) -> None:
    factorise(h, name, sp.csr_array([[1.0, 2, 0], [2, 4, 0], [0, 0, 1]]), 0, pivot=1)
    factorise(h, name, sp.csr_array([[1.0, 0, 0], [0, 1, 0], [1, 0, 0]]), 1, pivot=3)


def band(distances: Iterable[int], n: int) -> Any:
    upper = sum(sp.eye_array(n, k=distance) for distance in distances)
    return sp.csr_array(upper + upper.T)


def greedy_colours(graph: Any, count: int) -> list[int]:
    colours: list[int] = []
    offsets, indices = graph.indptr.tolist(), graph.indices.tolist()
    for vertex in range(count):
        taken = {colours[other] for other in indices[offsets[vertex] : offsets[vertex + 1]] if other < vertex}
        colours.append(next(colour for colour in itertools.count() if colour not in taken))
    return colours


@pytest.mark.parametrize(("fraction", "base"), [(1, 0), (0.6, 1), (0, 0)])
def test_colouring(h: int, rng: np.random.Generator, fraction: float, base: int) -> None:
    hubs = scattered(rng, "f8", 20_000, 20_000, 90_000)
    hubs = sp.csr_array(hubs + hubs.T)
    strays = scattered(rng, "f8", 20_000, 20_000, 40)
    for graph, needed in [
        (mesh(300, 100), 2),
        (mesh(30, 20, 41), 2),
        (sp.csr_array(sp.kron(np.ones((20, 20)), mesh(40) + sp.eye_array(40))), 40),
        (sp.csr_array(np.ones((100, 100))), 100),
        (hubs, 0),
        (shuffled(rng, hubs), 0),
        (band([1, 2], 5000), 3),
        (band([1, 63, 64, 4032, 4095, 4096], 30_000), 0),
        (sp.csr_array(mesh(100, 200) + strays + strays.T), 0),
        (band([9, 20], 5000), 0),
        (band(range(8, 400, 8), 3000), 50),
    ]:
        n, count = graph.shape[0], np.zeros(1, np.int32)
        results = Device(np.zeros(n, np.int32)), Device(np.zeros(n, np.int32))
        sparse.Dcsrcolor(
            h,
            n,
            graph.nnz,
            general(base),
            *Sparse(graph, base=base).arrays,
            np.array([fraction], "f8"),
            count,
            *results,
            sparse.new("CreateColorInfo"),
        )
        (colours, order), (rows, columns) = (each.get() for each in results), graph.nonzero()
        assert (colours[rows] != colours[columns])[rows != columns].all()
        assert set(colours) == set(range(count[0])) and count[0] >= (1 - fraction) * n
        assert (np.sort(order) == np.arange(n)).all() and (np.diff(colours[order]) >= 0).all()
        assert fraction < 1 or (count[0] == needed if needed else count[0] < 30)
        greedy = greedy_colours(graph, math.ceil(fraction * n))
        assert colours[: len(greedy)].tolist() == greedy


@pytest.mark.parametrize("index", [-1, 3000, 2**31 - 1])
@pytest.mark.parametrize("place", [0, 5000, -1])
def test_colouring_refuses_an_index_out_of_range(
    h: int, capfd: pytest.CaptureFixture[str], index: int, place: int
) -> None:
    graph = mesh(100, 30)
    graph.indices[place] = index
    arguments = h, 3000, graph.nnz, general(), *Sparse(graph).arrays, np.ones(1), np.zeros(1, np.int32)
    results = Device(np.zeros(3000, np.int32)), None, sparse.new("CreateColorInfo")
    sparse.Dcsrcolor(*arguments, *results, status="INVALID_VALUE")
    assert f"entry {place % graph.nnz} has the index {index}" in capfd.readouterr().err


@pytest.mark.parametrize("columns", [1, 5])
def test_scattered_solves_in_place(h: int, rng: np.random.Generator, columns: int) -> None:
    n, one = 30_000, np.ones(1)
    a = dominant(rng, np.float64, sp.csr_array(sp.random_array((n, n), density=12 / n, rng=rng)))
    b = random(rng, a.dtype, n, columns)
    for upper in range(2):
        dc, hc = dense(b, bool(upper))
        call = h, 0, 0, one, Sparse(a).triangle(upper, 0), hc, hc, "R_64F", 0, sparse.new("SpSM_createDescr")
        sparse.SpSM_analysis(*call, buffer())
        sparse.SpSM_solve(*call)
        assert_close(part(a, upper, 0) @ dc.get(), b, 1000)


@pytest.mark.parametrize("algorithm", ["SPSV_ALG1", "SPSV_ALG2"])
def test_a_solve_in_a_graph(h: int, rng: np.random.Generator, algorithm: str) -> None:
    a, alpha, stream = (
        dominant(rng, np.float64, mesh(200, 100)),
        Device(np.zeros(1)),
        cuda.new("StreamCreate"),
    )
    (dx, hx), (dy, hy) = vector(np.zeros(20_000)), vector(np.zeros(20_000))
    call = h, 0, alpha, Sparse(a).triangle(0, 0), hx, hy, "R_64F", algorithm, sparse.new("SpSV_createDescr")
    sparse.SetStream(h, stream)
    sparse.SetPointerMode(h, "POINTER_MODE_DEVICE")
    sparse.SpSV_analysis(*call, buffer())
    with captured(stream) as replay:
        sparse.SpSV_solve(*call)
    for factor in (2.0, -3.0):
        x = random(rng, a.dtype, 20_000)
        alpha.set(np.array([factor]))
        dx.set(x)
        replay()
        assert_close(part(a, 0, 0) @ dy.get(), factor * x, 1000)


@pytest.mark.parametrize("algorithm", ["SPSV_ALG1", "SPSV_ALG2"])
@pytest.mark.parametrize(("diagonal", "expected"), [([], []), ([2, 0, 4], [0.5, np.inf, 0.25])])
def test_empty_and_singular_solves(
    h: int, algorithm: str, diagonal: list[int], expected: list[float]
) -> None:
    a, (dy, hy) = sp.csr_array(np.diag(np.array(diagonal, "f8"))), vector(np.ones(len(diagonal)))
    call = h, 0, np.ones(1), Sparse(a).handle, hy, hy, "R_64F", algorithm, sparse.new("SpSV_createDescr")
    sparse.SpSV_analysis(*call, buffer())
    sparse.SpSV_solve(*call)
    assert dy.get().tolist() == expected


def test_refusals_say_why(h: int, capfd: pytest.CaptureFixture[str]) -> None:
    a, one, x, square = sp.csr_array(np.eye(3)), np.ones(1), vector(np.ones(3))[1], dense(np.eye(3), True)[1]
    call = [h, 0, one, Sparse(a).handle, x, x, "R_64F", 0, sparse.new("SpSV_createDescr")]
    sparse.SpSV_solve(*call, status="INVALID_VALUE")
    assert "cusparseSpSV_solve: the analysis must come before the solve" in capfd.readouterr().err
    a.indices[2] = 3
    call[3] = Sparse(a).handle
    sparse.SpSV_analysis(*call, buffer(), status="INVALID_VALUE")
    assert "entry 2 has the index 3, which is outside 0 to 2" in capfd.readouterr().err
    sparse.SpMV(h, 0, one, call[3], vector(np.ones(4))[1], one, x, "R_64F", 0, None, status="INVALID_VALUE")
    sparse.SpMV(h, 0, one, x, x, one, x, "R_64F", 0, None, status="INVALID_VALUE")
    sparse.SpMV(h, 0, one, call[3], x, one, x, "R_32F", 0, None, status="NOT_SUPPORTED")
    sparse.SpMM(
        h, 1, 0, one, call[3], square, one, square, "R_64F", "SPMM_CSR_ALG3", buffer(), status="NOT_SUPPORTED"
    )
    sparse.CreateDnMat(np.zeros(1), 3, 3, 2, None, "R_64F", "ORDER_COL", status="INVALID_VALUE")
    assert len(capfd.readouterr().err.splitlines()) == 5
