"""Moves NumPy arrays to and from the device, for programs that have neither torch nor CuPy.

It needs only libcuda, so a copy of this file also works on a real GPU.
"""

from __future__ import annotations

import ctypes
import functools
import weakref
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

__all__ = ["CudaError", "DeviceArray", "empty", "synchronize", "to_device", "zeros"]


class CudaError(RuntimeError):
    """A failed call to the driver. A kernel's fault comes from the next call that waits for it."""

    def __init__(self, function: str, code: int) -> None:
        name = ctypes.c_char_p()
        _driver().cuGetErrorName(code, ctypes.byref(name))
        super().__init__(f"{function}: {(name.value or b'unknown error').decode()} ({code})")
        self.code = code


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(function: str, *arguments: Any) -> None:
    if code := _driver()[function](*arguments):
        raise CudaError(function, code)


def _enter_context() -> None:
    """Keeps the calling thread's context, or else gives it that of device 0."""
    _call("cuInit", 0)
    context = ctypes.c_void_p()
    _call("cuCtxGetCurrent", ctypes.byref(context))
    if not context:
        _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        _call("cuCtxSetCurrent", context)


class DeviceArray:
    """A C-ordered array in device memory. cuTile, Numba and others take it by __cuda_array_interface__."""

    def __init__(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> None:
        layout = np.broadcast_to(np.empty((), dtype), shape)
        if layout.dtype.hasobject or not layout.dtype.isnative:
            raise TypeError(f"a device cannot hold elements of type {layout.dtype}")
        self.shape: tuple[int, ...] = layout.shape
        self.dtype = layout.dtype
        self.nbytes = layout.nbytes
        self._address = ctypes.c_uint64()
        _enter_context()
        if self.nbytes:
            _call("cuMemAlloc_v2", ctypes.byref(self._address), ctypes.c_size_t(self.nbytes))
            weakref.finalize(self, _driver().cuMemFree_v2, self._address)

    @property
    def address(self) -> int:
        return self._address.value

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self.address, False)
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data, "strides": None}

    def copy_from(self, values: ArrayLike) -> None:
        """Converts and broadcasts `values` as NumPy's assignment does."""
        host = np.ascontiguousarray(np.broadcast_to(np.asarray(values, self.dtype), self.shape))
        synchronize()
        if self.nbytes:
            _call("cuMemcpyHtoD_v2", self._address, host.ctypes, ctypes.c_size_t(self.nbytes))
            synchronize()  # a copy from pageable memory may return before it has landed

    def to_numpy(self) -> NDArray[Any]:
        """Waits for the context's work, in every stream, and gives a copy."""
        host = np.empty(self.shape, self.dtype)
        synchronize()
        if self.nbytes:
            _call("cuMemcpyDtoH_v2", host.ctypes, self._address, ctypes.c_size_t(self.nbytes))
        return host


def synchronize() -> None:
    _enter_context()
    _call("cuCtxSynchronize")


def empty(shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> DeviceArray:
    return DeviceArray(shape, dtype)


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> DeviceArray:
    return to_device(np.zeros(shape, dtype))


def to_device(values: ArrayLike) -> DeviceArray:
    host = np.asarray(values)
    array = DeviceArray(host.shape, host.dtype)
    array.copy_from(host)
    return array
