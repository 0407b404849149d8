"""Calls nogpu's maths libraries from Python, where NumPy, SciPy and Pillow can judge the results."""

import contextlib
import ctypes
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from conftest import BUILD, Nogpu
from numpy.typing import NDArray

Array = NDArray[Any]
DTYPES = {"S": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128}
TYPE_NAMES = {
    "f4": "R_32F",
    "f8": "R_64F",
    "c8": "C_32F",
    "c16": "C_64F",
    "f2": "R_16F",
    "i1": "R_8I",
    "i4": "R_32I",
}


@functools.cache
def constants() -> dict[str, int]:
    headers = ["library_types.h", "cublas_api.h", "cublasLt.h", "cusparse.h", "nvjpeg.h"]
    text = "".join((Nogpu.toolkit / "include" / header).read_text() for header in headers)
    return {name: int(value) for name, value in re.findall(r"\b([A-Z][A-Z_0-9]+) *= *(-?\d+)\b", text)}


def type_of(array: Array) -> int:
    return constants()["CUDA_" + TYPE_NAMES[array.dtype.str[1:]]]


class Library:
    """`library.Name(...)` calls a function and checks its status. A string names a constant of the header."""

    def __init__(self, file: str, prefix: str) -> None:
        self.file = file
        self.prefix = prefix

    @functools.cached_property
    def shared(self) -> ctypes.CDLL:
        return ctypes.CDLL(str(BUILD / "lib" / self.file))

    def constant(self, name: str) -> int:
        prefixes = [self.prefix.upper() + "_", "CUBLAS_", "CUDA_"]
        return next(constants()[each + name] for each in prefixes if each + name in constants())

    def argument(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.ctypes
        if isinstance(value, str):
            value = self.constant(value)
        return ctypes.c_int64(int(value)) if isinstance(value, int | np.integer) else value

    def __getitem__(self, name: str) -> Any:
        def call(*arguments: Any, status: str = "") -> None:
            symbols = [
                self.prefix + name.removesuffix("_64") + "_v2" + "_64" * name.endswith("_64"),
                self.prefix + name,
            ]
            function = next(getattr(self.shared, each) for each in symbols if hasattr(self.shared, each))
            assert function(*map(self.argument, arguments)) == (
                self.constant("STATUS_" + status) if status else 0
            ), name

        return call

    def __getattr__(self, name: str) -> Any:
        return self[name]

    def new(self, name: str, *arguments: Any, before: Sequence[Any] = ()) -> int:
        """Calls a function that makes a handle."""
        handle = np.zeros(1, np.int64)
        self[name](*before, handle, *arguments)
        return int(handle[0])


cuda = Library("libcudart.so.13", "cuda")
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2


class Device:
    """A copy of an array on the device. The test process is short, so it is never freed."""

    def __init__(self, array: Array) -> None:
        self.like = np.array(array, order="K")
        self.address = cuda.new("Malloc", max(array.nbytes, 1))
        self._as_parameter_ = ctypes.c_void_p(self.address)
        cuda.Memcpy(self, self.like, array.nbytes, HOST_TO_DEVICE)

    def set(self, array: Array) -> None:
        cuda.Memcpy(self, array, array.nbytes, HOST_TO_DEVICE)

    def get(self) -> Array:
        result = np.empty_like(self.like)
        cuda.DeviceSynchronize()
        cuda.Memcpy(result, self, result.nbytes, DEVICE_TO_HOST)
        return result


class Matrix(Device):
    """A dense matrix with a padded leading dimension. Reading it back checks that the padding is intact."""

    def __init__(self, values: Array, row_major: bool = False, padding: int = 3) -> None:
        self.row_major = row_major
        lines = values if row_major else values.T
        self.length = lines.shape[1]
        self.ld = self.length + padding
        super().__init__(np.ascontiguousarray(np.pad(lines, ((0, 0), (0, padding)), constant_values=77)))

    def get(self) -> Array:
        padded = super().get()
        assert (padded[:, self.length :] == 77).all()
        return padded[:, : self.length] if self.row_major else padded[:, : self.length].T


def pointers(arrays: Sequence[Device]) -> Device:
    return Device(np.array([array.address for array in arrays], np.int64))


@contextlib.contextmanager
def captured(stream: int) -> Iterator[Callable[[], None]]:
    """Captures the stream's work. What it gives launches the graph afterwards."""
    graphs: list[int] = []
    cuda.StreamBeginCapture(stream, 0)
    yield lambda: cuda.GraphLaunch(graphs[0], stream)
    graphs.append(cuda.new("GraphInstantiate", cuda.new("StreamEndCapture", before=[stream]), 0))


def random(rng: np.random.Generator, dtype: Any, *shape: int) -> Array:
    values = rng.uniform(-1, 1, shape)
    return np.asarray(
        values + 1j * rng.uniform(-1, 1, shape) if np.dtype(dtype).kind == "c" else values
    ).astype(dtype)


def wide(array: Array) -> Array:
    """In long doubles, which NumPy multiplies with plain loops and no BLAS."""
    return array.astype(np.clongdouble if array.dtype.kind == "c" else np.longdouble)


def apply(operation: int, matrix: Any) -> Any:
    return [matrix, matrix.T, matrix.conj().T][operation]


def assert_close(actual: Array, expected: Any, slack: float = 100) -> None:
    bound = slack * np.finfo(actual.dtype).eps * np.abs(expected).max(initial=1)
    assert actual.shape == np.shape(expected)
    assert np.abs(actual - expected).max(initial=0) <= bound
