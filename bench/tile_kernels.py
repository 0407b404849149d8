"""cuTile kernels against NumPy and its OpenBLAS, on the same cores. Prints a JSON line for each."""

import json
import time
from collections.abc import Callable
from typing import Any

import cuda.tile as ct
import nogpu
import numpy as np

REPEATS = 7
EPSILON = 1e-5
# OpenBLAS's idle threads spin for a while, and would slow whatever is timed next.
PAUSE_SECONDS = 0.3


@ct.kernel
def matmul(a: Any, b: Any, c: Any, m: ct.Constant[int], n: ct.Constant[int], k: ct.Constant[int]) -> None:
    total = ct.zeros((m, n), ct.float32)
    for step in range(ct.num_tiles(a, 1, (m, k))):
        left = ct.load(a, (ct.bid(0), step), (m, k), padding_mode=ct.PaddingMode.ZERO)
        right = ct.load(b, (step, ct.bid(1)), (k, n), padding_mode=ct.PaddingMode.ZERO)
        total = ct.mma(left, right, total)
    ct.store(c, (ct.bid(0), ct.bid(1)), total)


@ct.kernel
def softmax(x: Any, y: Any, width: ct.Constant[int]) -> None:
    row = ct.load(x, (ct.bid(0), 0), (1, width), padding_mode=ct.PaddingMode.NEG_INF)
    powers = ct.exp(row - ct.max(row))
    ct.store(y, (ct.bid(0), 0), powers / ct.sum(powers))


@ct.kernel
def layer_norm(x: Any, scale: Any, shift: Any, y: Any, width: ct.Constant[int]) -> None:
    row = ct.load(x, (ct.bid(0), 0), (1, width))
    centred = row - ct.sum(row) / width
    normal = centred * ct.rsqrt(ct.sum(centred * centred) / width + EPSILON)
    ct.store(y, (ct.bid(0), 0), normal * ct.load(scale, (0,), (width,)) + ct.load(shift, (0,), (width,)))


def best_milliseconds(work: Callable[[], object]) -> float:
    time.sleep(PAUSE_SECONDS)
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times) * 1000


def compare(
    name: str,
    kernel: Any,
    grid: tuple[int, ...],
    sizes: tuple[int, ...],
    host: Callable[..., None],
    *inputs: Any,
) -> None:
    """`host` takes the inputs and then the output, which has the shape of the first input."""
    wanted, result = np.empty_like(inputs[0]), nogpu.empty(inputs[0].shape)
    arguments = (*map(nogpu.to_device, inputs), result, *sizes)

    def launch() -> None:
        ct.launch(0, grid, kernel, arguments)
        nogpu.synchronize()

    row = {
        "name": name,
        "nogpu_ms": best_milliseconds(launch),
        "numpy_ms": best_milliseconds(lambda: host(*inputs, wanted)),
    }
    np.testing.assert_allclose(result.to_numpy(), wanted, atol=1e-5 * np.abs(wanted).max())
    print(json.dumps(row), flush=True)


# These work in place, which is NumPy's fastest way.
def host_softmax(x: Any, y: Any) -> None:
    np.subtract(x, x.max(1, keepdims=True), y)
    np.exp(y, y)
    y /= y.sum(1, keepdims=True)


def host_layer_norm(x: Any, scale: Any, shift: Any, y: Any) -> None:
    np.subtract(x, x.mean(1, keepdims=True), y)
    y /= np.sqrt(np.einsum("ij,ij->i", y, y) / x.shape[1] + EPSILON)[:, None]
    y *= scale
    y += shift


def main() -> None:
    random = np.random.default_rng(0)
    size = 2048
    a, b = random.standard_normal((2, size, size), np.float32)
    # cutile-python's own sample takes the second for FP32.
    for m, n, k in [(128, 128, 64), (32, 32, 32)]:
        compare(
            f"FP32 matmul, {size}, tiles of {m}x{n}x{k}",
            matmul,
            (size // m, size // n),
            (m, n, k),
            np.matmul,
            a,
            b,
        )
    size = 4096
    x = random.standard_normal((size, size), np.float32)
    compare(f"Softmax, {size}x{size}", softmax, (size,), (size,), host_softmax, x)
    compare(f"Layer norm, {size}x{size}", layer_norm, (size,), (size,), host_layer_norm, x, x[0], x[1])


if __name__ == "__main__":
    main()
