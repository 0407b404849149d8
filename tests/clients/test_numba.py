"""numba-cuda, whose llvmlite puts another LLVM in the process."""

import math
from typing import Any

import numba
import numpy as np
import pytest
from numba import cuda

pytestmark = pytest.mark.filterwarnings("ignore:.*(Grid size|Host array)")


@pytest.mark.parametrize("lto", [True, False])
def test_kernel_with_libdevice_and_linked_source(lto: bool) -> None:
    source = cuda.CUSource(
        'extern "C" __device__ int halve(double* out, double x) { *out = x / 2; return 0; }'
    )
    halve = cuda.declare_device("halve", "float64(float64)", link=[source])

    @cuda.jit(lto=lto)
    def half_sines(values: np.ndarray) -> None:
        index = cuda.grid(1)
        if index < values.size:
            values[index] = halve(math.sin(values[index]))

    values = np.linspace(-4, 4, 100)
    expected = np.sin(values) / 2
    half_sines[2, 64](values)
    np.testing.assert_allclose(values, expected, rtol=1e-15)


def test_both_llvms_compile_by_turns() -> None:
    def add(a: Any, b: Any) -> Any:
        return a + b

    assert numba.njit(add)(1, 2) == 3
    assert cuda.reduce(add)(np.arange(1000)) == 999 * 1000 // 2
    assert numba.njit(add)(0.5, 0.25) == 0.75


def test_grid_sync_links_the_device_runtime() -> None:
    @cuda.jit
    def rotate(values: np.ndarray) -> None:
        index = cuda.grid(1)
        neighbour = values[(index + 32) % values.size]
        cuda.cg.this_grid().sync()
        values[index] = neighbour

    values = np.arange(128)
    rotate[4, 32](values)
    assert values.tolist() == np.roll(np.arange(128), -32).tolist()


def test_exception_in_a_debug_kernel_reaches_the_host() -> None:
    @cuda.jit(debug=True, opt=False)
    def check(limit: int) -> None:
        if cuda.threadIdx.x == limit:
            raise ValueError("too far")

    check[1, 4](4)
    with pytest.raises(ValueError, match=r"tid=\[0, 0, 3\].*too far"):  # z, y, x
        check[1, 4](3)
