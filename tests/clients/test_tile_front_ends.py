"""cuTile Python and NVRTC, the NumPy helper, and bytecode that is damaged."""

import ctypes
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import cuda.tile as ct
import nogpu
import numpy as np
import pytest
from cuda.bindings import driver, nvrtc
from numpy.testing import assert_allclose, assert_array_equal
from tile_support import Writer, in_own_process, launch, must, write_kernel

from tile_form import PARAMETERS, gemm_all_reduce  # isort: skip (tile_support finds its folder)

RANDOM = np.random.default_rng(0)


@ct.kernel
def attention(q, k, v, out, edge: ct.Constant[int], width: ct.Constant[int]):
    """Causal, with a running softmax."""
    zero = ct.PaddingMode.ZERO
    queries = ct.load(q, (ct.bid(0), 0), (edge, width), padding_mode=zero)
    rows = ct.bid(0) * edge + ct.arange(edge, dtype=ct.int32)
    most = ct.full((edge, 1), -np.inf, ct.float32)
    total = ct.zeros((edge, 1), ct.float32)
    result = ct.zeros((edge, width), ct.float32)
    for step in range(ct.bid(0) + 1):
        keys = ct.load(k, (0, step), (width, edge), order=(1, 0), padding_mode=zero)
        columns = step * edge + ct.arange(edge, dtype=ct.int32)
        scores = ct.where(rows[:, None] >= columns[None, :], ct.matmul(queries, keys), -np.inf)
        higher = ct.maximum(most, ct.max(scores, 1, keepdims=True))
        weights, shrink = ct.exp(scores - higher), ct.exp(most - higher)
        total = total * shrink + ct.sum(weights, 1, keepdims=True)
        result = ct.mma(weights, ct.load(v, (step, 0), (edge, width), padding_mode=zero), result * shrink)
        most = higher
    ct.store(out, (ct.bid(0), 0), result / total)


def test_attention_in_a_stream() -> None:
    q, k, v = RANDOM.standard_normal((3, 100, 24), np.float32)
    out = nogpu.empty(q.shape)
    stream = must(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
    ct.launch(int(stream), (7,), attention, (*map(nogpu.to_device, (q, k, v)), out, 16, 32))
    weights = np.tril(np.exp(q.astype(np.float64) @ k.T))
    assert_allclose(out.to_numpy(), weights / weights.sum(1, keepdims=True) @ v, atol=1e-5)


@ct.kernel
def all_positive(values):
    ct.assert_(ct.load(values, (ct.bid(0),), (4,)) > 0, "not positive")


def fail_assertion() -> None:
    ct.launch(0, (2,), all_positive, (nogpu.to_device(np.int32([1, 2, 3, 4, 5, 6, 0, 8])),))
    nogpu.synchronize()


def line_of(text: str) -> int:
    return next(
        n for n, line in enumerate(inspect.getsourcelines(sys.modules[__name__])[0], 1) if text in line
    )


def test_an_assertion_names_its_line_block_and_element() -> None:
    result = in_own_process(fail_assertion)
    assert (
        result.stdout
        == f"{__file__}:{line_of('not positive')}: tile block: [1, 0, 0], position: [2]: not positive\n"
    )
    assert "CUDA_ERROR_ASSERT (710)" in result.stderr


def test_the_stand_in_beats_the_tileiras_of_a_matched_set_of_wheels(tmp_path: Path) -> None:
    for package in ("nvidia_cuda_tileiras", "nvidia_cuda_nvcc", "nvidia_nvvm"):
        (record := tmp_path / f"{package}-13.5.37.dist-info").mkdir()
        (record / "METADATA").write_text(f"Name: {package}\nVersion: 13.5.37\n")
    (tool := tmp_path / "nvidia/cu13/bin/tileiras").parent.mkdir(parents=True)
    tool.touch(0o755)

    def chosen(search_path: str) -> str:
        code = "from cuda.tile._compile import _find_compiler_bin as find; print(find().path, end='')"
        return subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": search_path}, text=True
        )

    assert chosen(str(tmp_path)) == str(tool)
    assert chosen(f"{os.environ['PYTHONPATH']}:{tmp_path}") == f"{os.environ['CUDA_HOME']}/bin/tileiras"


SQUARES = b"""
#include <cuda_tile.h>
namespace ct = cuda::tiles;
extern "C" __tile_global__ void k(int* squares) {
  auto index = ct::iota<ct::tile<int, ct::shape<32>>>();
  ct::store(squares + index, index * index);
}
"""


def test_nvrtc() -> None:
    program = must(nvrtc.nvrtcCreateProgram(SQUARES, b"squares.cu", 0, [], []))
    options = [
        b"-enable-tile",
        b"-std=c++20",
        b"-arch=sm_90",
        f"-I{os.environ['CUDA_HOME']}/include".encode(),
    ]
    must(nvrtc.nvrtcCompileProgram(program, len(options), options))
    bytecode = bytes(must(nvrtc.nvrtcGetTileIRSize(program)))
    must(nvrtc.nvrtcGetTileIR(program, bytecode))
    squares = nogpu.empty(32, np.int32)
    launch(bytecode, squares)
    assert_array_equal(squares.to_numpy(), np.arange(32) ** 2)


@pytest.mark.parametrize(
    "values", [np.arange(24.0).reshape(2, 3, 4).T[::2], np.zeros((0, 3), np.int8), np.float16(2), [True]]
)
def test_arrays_go_there_and_back(values: np.ndarray) -> None:
    assert_array_equal(nogpu.to_device(values).to_numpy(), np.asarray(values), strict=True)


def test_the_helper_refuses() -> None:
    with pytest.raises(TypeError, match="object"):
        nogpu.to_device([None])
    with pytest.raises(ValueError, match="broadcast"):
        nogpu.empty(3).copy_from([1, 2])
    with pytest.raises(nogpu.CudaError, match="OUT_OF_MEMORY"):
        nogpu.empty(2**40)


def load_error(bytecode: bytes) -> tuple[int, str]:
    """A byte that starts no section follows it, since the driver is given no size."""
    nogpu.synchronize()
    log = ctypes.create_string_buffer(1024)
    names = (ctypes.c_int * 2)(
        driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER, driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES
    )
    values = (ctypes.c_size_t * 2)(ctypes.addressof(log), len(log))
    library = ctypes.CDLL("libcuda.so.1")
    code = library.cuModuleLoadDataEx(
        ctypes.byref(ctypes.c_void_p()), bytecode + b"\x7f" * 2 * len(SAMPLE), 2, names, values
    )
    return code, log.value.decode(errors="replace")


SAMPLE = write_kernel("k", PARAMETERS, gemm_all_reduce)


def test_truncated_bytecode_gets_an_offset() -> None:
    for size in range(12, len(SAMPLE)):
        code, reason = load_error(SAMPLE[:size])
        assert code == driver.CUresult.CUDA_ERROR_INVALID_IMAGE
        assert re.search(r"at offset \d+", reason)


def test_corrupt_bytecode_gets_an_offset() -> None:
    """What still reads well is refused for its multicast pointers, which this GPU lacks."""
    errors = [
        load_error(SAMPLE[:i] + bytes([SAMPLE[i] ^ bits]) + SAMPLE[i + 1 :])
        for i in range(12, len(SAMPLE))
        for bits in (1, 0x40, 0xFF)
    ]
    assert {code for code, _ in errors} == {200, 209}
    assert all(re.search(r"at offset \d+", reason) for _, reason in errors)


@pytest.mark.parametrize("version", ["13.6", "14.0", "13.0"])
def test_an_unknown_version_is_named(version: str) -> None:
    code, reason = load_error(SAMPLE[:8] + bytes(map(int, version.split("."))) + SAMPLE[10:])
    assert code == driver.CUresult.CUDA_ERROR_UNSUPPORTED_PTX_VERSION
    assert version in reason


def test_wrong_types_are_named() -> None:
    def body(w: Writer) -> None:
        w.AddI("4xi32", w.Iota("4xi32"), w.Iota("8xi32"))

    assert "tile<8xi32> should be tile<4xi32>" in load_error(write_kernel("k", [], body))[1]


@pytest.mark.parametrize(
    ("target", "mode"), [("f16", "POSITIVE_INF"), ("f8e4m3fn", "ZERO"), ("bf16", "NEAREST_AWAY")]
)
def test_conversions_lack_some_rounding_modes(target: str, mode: str) -> None:
    bytecode = write_kernel("k", ["f32"], lambda w, x: w.FToF(target, x, mode))
    assert "does not have this rounding mode" in load_error(bytecode)[1]


def test_a_call_needs_the_preview_flag_and_tileiras() -> None:
    bytecode = write_kernel(
        "k", [], lambda w: w.PreviewCall(["4xi32"], [w.Iota("4xi32")], "nogpu_block_sort", [])
    )
    assert "does not mark the module" in load_error(bytecode)[1]
    assert "which the driver does not compile" in load_error(bytecode[:10] + b"\x01" + bytecode[11:])[1]
