"""NVRTC, nvJitLink and cuLink*, with every kind of input, through cuda.core and cuda.bindings."""

import ctypes
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from cuda.bindings import driver, nvrtc
from cuda.core import (
    Device,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Linker,
    LinkerOptions,
    ObjectCode,
    Program,
    ProgramOptions,
    launch,
)

# Each file calls into the other and uses its variable.
CALLER = """
extern __device__ int scale;
__device__ int offset = 7;
extern __device__ int polynomial(int x);
__device__ int square(int x) { return x * x; }
extern "C" __global__ void evaluate(int* out) { out[threadIdx.x] = scale * polynomial(threadIdx.x); }
"""
CALLEE = """
extern __device__ int offset;
__device__ int scale = 3;
extern __device__ int square(int x);
__device__ int polynomial(int x) { return square(x) + offset; }
"""
EXPECTED = [3 * (x * x + 7) for x in range(4)]
Result = driver.CUresult
InputType = driver.CUjitInputType
Option = driver.CUjit_option


@pytest.fixture(autouse=True)
def current_device() -> None:
    Device().set_current()


def compile_part(source: str, form: str, arch: str = "sm_90") -> ObjectCode:
    lto = form == "ltoir" or None
    options = ProgramOptions(arch=arch, relocatable_device_code=True, link_time_optimization=lto)
    return Program(source, "c++", options).compile(form)


def link(*parts: ObjectCode, lto: bool = False, arch: str = "sm_90") -> ObjectCode:
    return Linker(*parts, options=LinkerOptions(arch=arch, link_time_optimization=lto or None)).link("cubin")


def evaluate(code: ObjectCode) -> list[int]:
    stream = Device().create_stream()
    out = LegacyPinnedMemoryResource().allocate(4 * len(EXPECTED))
    launch(stream, LaunchConfig(grid=1, block=len(EXPECTED)), code.get_kernel("evaluate"), out)
    stream.sync()
    return list(np.from_dlpack(out).view(np.int32).tolist())


@pytest.fixture(scope="module")
def built(tmp_path_factory: pytest.TempPathFactory) -> dict[str, bytes]:
    """CALLEE as nvcc builds it, in each container."""
    folder = tmp_path_factory.mktemp("built")
    (folder / "callee.cu").write_text(CALLEE)
    for command in [
        "nvcc -gencode arch=compute_90,code=sm_90 -dc callee.cu -o object",
        "ar rcs library object",
        "nvcc -arch=sm_90 -rdc=true -fatbin callee.cu -o fatbin",
        "nvcc -gencode arch=compute_90,code=lto_90 -rdc=true -fatbin callee.cu -o lto_fatbin",
    ]:
        subprocess.run(command.split(), cwd=folder, check=True)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_nvrtc_cubin_is_an_elf_file_that_runs() -> None:
    code = Program(CALLER + CALLEE, "c++", ProgramOptions(arch="sm_90")).compile("cubin")
    assert code.code.startswith(b"\x7fELF")
    assert evaluate(code) == EXPECTED


@pytest.mark.parametrize("arch", ["sm_80", "sm_100"])
def test_cubin_for_another_gpu_is_refused(arch: str) -> None:
    code = Program(CALLER + CALLEE, "c++", ProgramOptions(arch=arch)).compile("cubin")
    assert driver.cuModuleLoadData(code.code)[0] == Result.CUDA_ERROR_NO_BINARY_FOR_GPU


def test_nvrtc_keeps_its_own_answers() -> None:
    _, program = nvrtc.nvrtcCreateProgram(b"__global__ void k() {}", b"k.cu", 0, [], [])
    assert nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=compute_90"])[0] == 0
    assert nvrtc.nvrtcGetCUBINSize(program) == (0, 0)
    assert nvrtc.nvrtcGetCUBINSize(0)[0] == nvrtc.nvrtcResult.NVRTC_ERROR_INVALID_PROGRAM
    with pytest.raises(Exception, match='identifier "missing" is undefined'):
        Program("__global__ void k() { missing(); }", "c++").compile("cubin")


@pytest.mark.parametrize("caller", ["ptx", "cubin", "ltoir"])
@pytest.mark.parametrize("callee", ["ptx", "cubin", "ltoir"])
def test_nvjitlink_mixes_inputs(caller: str, callee: str) -> None:
    parts = compile_part(CALLER, caller), compile_part(CALLEE, callee)
    assert evaluate(link(*parts, lto="ltoir" in (caller, callee))) == EXPECTED


@pytest.mark.parametrize("container", ["object", "library", "fatbin", "lto_fatbin"])
def test_nvjitlink_takes_nvccs_files(built: dict[str, bytes], container: str) -> None:
    callee = getattr(ObjectCode, "from_" + container.removeprefix("lto_"))(built[container])
    assert evaluate(link(compile_part(CALLER, "ltoir"), callee, lto=True)) == EXPECTED


def test_nvjitlink_reports_an_undefined_function() -> None:
    with pytest.raises(Exception, match="Undefined reference to '_Z10polynomiali'"):
        link(compile_part(CALLER, "ptx"))


class DriverLink:
    def __init__(self) -> None:
        self.errors = bytearray(500)
        options = [Option.CU_JIT_ERROR_LOG_BUFFER, Option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        result, self.state = driver.cuLinkCreate(2, options, [self.errors, len(self.errors)])
        assert result == Result.CUDA_SUCCESS

    def add(self, kind: str, data: bytes) -> Any:
        input_type = getattr(InputType, "CU_JIT_INPUT_" + kind)
        return driver.cuLinkAddData(self.state, input_type, data, len(data), b"input", 0, None, None)[0]

    def complete(self) -> ObjectCode:
        result, address, size = driver.cuLinkComplete(self.state)
        assert result == Result.CUDA_SUCCESS, self.errors
        return ObjectCode.from_cubin(ctypes.string_at(address, size))


@pytest.fixture
def driver_link() -> Iterator[DriverLink]:
    pending = DriverLink()
    yield pending
    assert driver.cuLinkDestroy(pending.state)[0] == Result.CUDA_SUCCESS


@pytest.mark.parametrize("kind", ["PTX", "CUBIN", "FATBINARY", "OBJECT", "LIBRARY"])
def test_driver_links(driver_link: DriverLink, built: dict[str, bytes], kind: str) -> None:
    callee = built.get({"FATBINARY": "fatbin"}.get(kind, kind.lower()))
    assert driver_link.add("PTX", compile_part(CALLER, "ptx").code) == Result.CUDA_SUCCESS
    assert driver_link.add(kind, callee or compile_part(CALLEE, kind.lower()).code) == Result.CUDA_SUCCESS
    assert evaluate(driver_link.complete()) == EXPECTED


def test_driver_link_refuses_bad_inputs_and_goes_on(
    driver_link: DriverLink, built: dict[str, bytes], tmp_path: Path
) -> None:
    caller = compile_part(CALLER, "ptx").code
    assert driver_link.add("PTX", caller.replace(b"ret;", b"nonsense;")) == Result.CUDA_ERROR_INVALID_PTX
    assert driver_link.add("CUBIN", caller) == Result.CUDA_ERROR_INVALID_IMAGE
    assert driver_link.add("LIBRARY", built["library"][:-100]) == Result.CUDA_ERROR_INVALID_IMAGE
    assert (
        driver_link.add("CUBIN", compile_part(CALLEE, "cubin", "sm_80").code)
        == Result.CUDA_ERROR_NO_BINARY_FOR_GPU
    )
    assert b"nonsense" in driver_link.errors
    assert b"sm_80 cannot be linked for sm_90" in driver_link.errors

    def add_file(path: Path) -> Any:
        return driver.cuLinkAddFile(
            driver_link.state, InputType.CU_JIT_INPUT_PTX, bytes(path), 0, None, None
        )[0]

    assert add_file(tmp_path / "caller.ptx") == Result.CUDA_ERROR_FILE_NOT_FOUND
    (tmp_path / "caller.ptx").write_bytes(caller)
    assert add_file(tmp_path / "caller.ptx") == Result.CUDA_SUCCESS
    assert driver.cuLinkComplete(driver_link.state)[0] != Result.CUDA_SUCCESS
    assert driver_link.add("OBJECT", built["object"]) == Result.CUDA_SUCCESS
    assert evaluate(driver_link.complete()) == EXPECTED


def test_destroyed_and_foreign_link_handles_are_refused() -> None:
    destroyed = DriverLink()
    # cuda.bindings frees its own record of a link too, so the calls go straight to the driver.
    library, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(int(destroyed.state))
    assert library.cuLinkDestroy(handle) == Result.CUDA_SUCCESS
    stream = Device().create_stream()
    for bad in handle, ctypes.c_void_p(int(stream.handle)):
        assert (
            library.cuLinkComplete(bad, ctypes.byref(ctypes.c_void_p()), None)
            == Result.CUDA_ERROR_INVALID_HANDLE
        )
        assert library.cuLinkDestroy(bad) == Result.CUDA_ERROR_INVALID_HANDLE
