"""Runs Tile bytecode that a test writes, through the driver API, and models the number formats."""

import ctypes
import functools
import math
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import nogpu
import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "examples" / "gemm_all_reduce"))
from tile_writer import STORAGE, Writer, tile, write_kernel  # noqa: E402

Array = NDArray[Any]
POISON = -0x32323233  # 0xCDCDCDCD


def must(result: tuple[Any, ...]) -> Any:
    assert result[0] == driver.CUresult.CUDA_SUCCESS, result[0]
    return result[-1]


def launch(bytecode: bytes, *arguments: Any, grid: tuple[int, int, int] = (1, 1, 1)) -> None:
    """Runs the kernel `k`. An argument is a DeviceArray, a ctypes value, or an int for an i32."""
    nogpu.synchronize()
    module = must(driver.cuModuleLoadData(bytecode))
    values = [ctypes.c_uint64(x.address) if isinstance(x, nogpu.DeviceArray) else x for x in arguments]
    values = [ctypes.c_int32(x) if isinstance(x, int) else x for x in values]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    function = must(driver.cuModuleGetFunction(module, b"k"))
    must(driver.cuLaunchKernel(function, *grid, 1, 1, 1, 0, 0, ctypes.addressof(pointers), 0))
    nogpu.synchronize()
    must(driver.cuModuleUnload(module))


def parse(text: str) -> tuple[str, tuple[int, ...]]:
    *shape, element = text.split("x")
    return element, tuple(map(int, shape))


def dense(
    w: Writer, base: Any, element: str, extents: Sequence[int], kind: str = "Missing"
) -> tuple[Any, Any]:
    return w.tensor(base, element, extents, [math.prod(extents[i + 1 :]) for i in range(len(extents))], kind)


def load(w: Writer, base: Any, text: str) -> Any:
    element, shape = parse(text)
    flat = [math.prod(shape)]
    view = w.partition(dense(w, base, element, flat), flat)
    return w.Reshape(text, w.LoadViewTko(tile(element, *flat), view, [w.constant("i32", 0)])[0])


def store(w: Writer, base: Any, text: str, value: Any) -> None:
    element, shape = parse(text)
    flat = [math.prod(shape)]
    view = w.partition(dense(w, base, element, flat), flat)
    w.StoreViewTko(w.Reshape(tile(element, *flat), value), view, [w.constant("i32", 0)])


def evaluate(body: Callable[..., Any], results: str, *inputs: tuple[str, Any], version: str = "13.5") -> Any:
    """Gives `body` a tile for each (element, array), and returns its tiles, whose types `results` lists.

    For the element "ptr<T>" it gets a pointer to a DeviceArray instead.
    """
    types = results.split()
    arrays = [
        x if "ptr" in element else nogpu.to_device(np.asarray(x).astype(STORAGE[element]))
        for element, x in inputs
    ]
    outputs = [nogpu.empty(shape, STORAGE[element]) for element, shape in map(parse, types)]
    elements = [element for element, _ in [*inputs, *map(parse, types)]]

    def kernel(w: Writer, *pointers: Any) -> None:
        sources = zip(elements, arrays, pointers, strict=False)
        values = body(
            w, *(p if "ptr" in element else load(w, p, tile(element, *x.shape)) for element, x, p in sources)
        )
        for pointer, text, value in zip(
            pointers[len(inputs) :], types, [values] if len(types) == 1 else values or [], strict=True
        ):
            store(w, pointer, text, value)

    parameters = [element if "ptr" in element else f"ptr<{element}>" for element in elements]
    launch(write_kernel("k", parameters, kernel, version), *arrays, *outputs)
    return outputs[0].to_numpy() if len(outputs) == 1 else [output.to_numpy() for output in outputs]


def in_own_process(function: Callable[[], None], **variables: str) -> subprocess.CompletedProcess[str]:
    """For a test's function that needs another machine, or leaves a sticky error."""
    code = f"import {function.__module__} as tests; tests.{function.__name__}()"
    return subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parent,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


def on_machine(function: Callable[[], None], **variables: str) -> None:
    result = in_own_process(function, **variables)
    assert (result.returncode, result.stderr) == (0, "")


class Format(NamedTuple):
    mantissa_bits: int
    least_exponent: int
    largest: float


FORMATS = {
    "f64": Format(52, -1022, sys.float_info.max),
    "f32": Format(23, -126, float(np.finfo(np.float32).max)),
    "tf32": Format(10, -126, (2 - 2**-10) * 2.0**127),
    "bf16": Format(7, -126, (2 - 2**-7) * 2.0**127),
    "f16": Format(10, -14, 65504),
    "f8e5m3fnu": Format(3, -14, 114688),
    "f8e5m2": Format(2, -14, 57344),
    "f8e4m3fn": Format(3, -6, 448),
    "f4e2m1fn": Format(1, 0, 6),
}
ROUNDINGS: dict[str, Callable[[Fraction], int]] = {
    "NEAREST_EVEN": round,
    "ZERO": math.trunc,
    "NEGATIVE_INF": math.floor,
    "POSITIVE_INF": math.ceil,
}


def rounded(number: Fraction, element: str, mode: str = "NEAREST_EVEN") -> float:
    """For numbers that stay in range."""
    form = FORMATS[element]
    exponent = math.frexp(number)[1] - 1
    exponent -= abs(number) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, form.least_exponent) - form.mantissa_bits)
    return float(ROUNDINGS[mode](number / unit) * unit)


@functools.cache
def small_values(element: str) -> Array:
    """By code. Only the finite numbers are right."""
    if element == "f8e8m0fnu":
        return np.ldexp(1.0, np.arange(256) - 127)
    form = FORMATS[element]
    exponent, mantissa = np.divmod(
        np.arange({"f4e2m1fn": 8, "f8e5m3fnu": 256}.get(element, 128)), 2**form.mantissa_bits
    )
    values = np.ldexp(
        (exponent > 0) + mantissa / 2**form.mantissa_bits, np.maximum(exponent, 1) - 1 + form.least_exponent
    )
    return values if element == "f8e5m3fnu" else np.concatenate([values, -values])


def decode(element: str, stored: Array) -> Array:
    if element in ("bf16", "tf32"):
        stored = (stored.astype(np.uint32) << (16 if element == "bf16" else 0)).view(np.float32)
    return small_values(element)[stored] if stored.dtype == np.uint8 else stored.astype(np.float64)


def encode(element: str, values: Any) -> Array:
    """For values that the format holds exactly."""
    values = np.asarray(values, np.float64)
    if element in ("bf16", "tf32"):
        return (values.astype(np.float32).view(np.uint32) >> (16 if element == "bf16" else 0)).astype(
            STORAGE[element]
        )
    if STORAGE[element] == "u1":
        return (values[..., None] == small_values(element)).argmax(-1).astype(np.uint8)
    return values.astype(STORAGE[element])


def random_floats(element: str, count: int, seed: int, low: float = -8, high: float = 8) -> Array:
    values = np.random.default_rng(seed).uniform(low, high, count)
    return np.array([rounded(Fraction(value), element) for value in values])


def random_integers(shape: int | tuple[int, ...], seed: int, low: int = -9, high: int = 10) -> Array:
    return np.random.default_rng(seed).integers(low, high, shape)
