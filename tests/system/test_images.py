"""Which code of a program runs on which GPU and driver, and what is said when none does."""

from pathlib import Path

import pytest
from conftest import Nogpu

KERNEL = """
extern "C" __global__ void report(int* architecture) {
#ifdef __CUDA_ARCH__
  *architecture = __CUDA_ARCH__;
#endif
}
"""

REPORT = f"""
#include <cstdio>
{KERNEL}
extern "C" void printReport() {{
  int* architecture = nullptr;
  cudaError_t status = cudaMallocManaged(&architecture, sizeof(int));
  if (status == cudaSuccess) {{
    report<<<1, 1>>>(architecture);
    status = cudaGetLastError();
  }}
  if (status == cudaSuccess) status = cudaDeviceSynchronize();
  status == cudaSuccess ? printf("ran %d", *architecture) : printf("error %d", status);
}}
"""

PROGRAM = REPORT + "int main() { printReport(); }"

# Loads a file through the driver API, by its name or from memory.
LOADER = """
#include <cuda.h>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>
#define TRY(call) if (CUresult status = call) return printf("error %d", status), 0
int main(int, char** argv) {
  CUcontext context; CUmodule module; CUfunction kernel; CUdeviceptr result; int architecture = 0;
  TRY(cuInit(0));
  TRY(cuDevicePrimaryCtxRetain(&context, 0));
  TRY(cuCtxSetCurrent(context));
  std::stringstream image;
  image << std::ifstream(argv[2]).rdbuf();
  TRY(strcmp(argv[1], "file") == 0 ? cuModuleLoad(&module, argv[2])
                                   : cuModuleLoadData(&module, image.str().c_str()));
  TRY(cuModuleGetFunction(&kernel, module, "report"));
  TRY(cuMemAlloc(&result, sizeof(int)));
  void* parameters[] = {&result};
  TRY(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters, nullptr));
  TRY(cuMemcpyDtoH(&architecture, result, sizeof(int)));
  printf("ran %d", architecture);
}
"""

OPENER = """
#include <dlfcn.h>
int main() {
  for (int round = 0; round < 2; ++round) {
    void* library = dlopen("./libreport.so", RTLD_NOW);
    reinterpret_cast<void (*)()>(dlsym(library, "printReport"))();
    dlclose(library);
  }
}
"""

SM_90_ONLY = "-gencode=arch=compute_90,code=sm_90"


@pytest.fixture(scope="module")
def loader(module_nogpu: Nogpu) -> Path:
    return module_nogpu.build(module_nogpu.write("loader.cpp", LOADER), "-lcuda", "-cudart=none")


@pytest.mark.parametrize(
    "option",
    [f"--compress-mode={mode}" for mode in ["default", "size", "speed", "balance", "none"]]
    + ["-Xfatbin=-concat"],
)
def test_every_compression(nogpu: Nogpu, option: str) -> None:
    program = nogpu.build(PROGRAM, option, SM_90_ONLY, "-gencode=arch=compute_80,code=compute_80")
    assert nogpu.run(program).stdout == "ran 900"
    assert nogpu.run("--gpu=b200", program).stdout == "ran 800"


def test_ptx_is_chosen_by_the_gpu(nogpu: Nogpu) -> None:
    targets = [f"-gencode=arch=compute_{sm},code=compute_{sm}" for sm in ["80", "89", "100f"]]
    program = nogpu.build(PROGRAM, *targets)
    expected = {
        "t4": "error 209",
        "a100": "ran 800",
        "h100": "ran 890",
        "rubin": "ran 1000",
        "rtx5090": "ran 890",
    }
    assert {gpu: nogpu.run("--gpu", gpu, program).stdout for gpu in expected} == expected


def test_a_cubin_build_runs_only_on_its_architecture(nogpu: Nogpu) -> None:
    program = nogpu.build(PROGRAM, SM_90_ONLY)
    assert nogpu.run("--driver=580", program).stdout == "ran 900"
    refused = nogpu.run("--gpu=b200", program)
    assert refused.stdout == "error 209"
    assert "-arch=sm_100" in refused.stderr


def test_native_is_the_chosen_gpu(nogpu: Nogpu) -> None:
    source = nogpu.write("native.cu", PROGRAM)
    assert nogpu.run("--gpu=rtx4090", source, "-arch=native").stdout == "ran 890"
    assert nogpu.run("--gpu=t4", source, "-arch=native").stdout == "ran 750"


def test_ptx_newer_than_the_driver(nogpu: Nogpu, loader: Path) -> None:
    ptx = nogpu.build(KERNEL, "-ptx")
    ptx.write_text(ptx.read_text().replace(".version 9.5", ".version 9.2"))
    refused = nogpu.run("--driver=580", loader, "file", ptx)
    assert refused.stdout == "error 222"
    assert "Unsupported .version 9.2; current version is '9.0'" in refused.stderr
    assert nogpu.run("--driver=595", loader, "file", ptx).stdout == "ran 750"


@pytest.mark.parametrize("kind", ["-ptx", "-cubin", "-fatbin"])
def test_files_load_through_the_driver_api(nogpu: Nogpu, loader: Path, kind: str) -> None:
    image = nogpu.build(KERNEL, kind, SM_90_ONLY)
    for way in ["file", "memory"]:
        assert nogpu.run(loader, way, image).stdout == "ran 900"
        assert nogpu.run("--gpu=a100", loader, way, image).stdout == "error 209"


def test_truncated_fatbin(nogpu: Nogpu, loader: Path) -> None:
    image = nogpu.build(KERNEL, "-fatbin", SM_90_ONLY)
    image.write_bytes(image.read_bytes()[:-100])
    for way in ["file", "memory"]:
        result = nogpu.run(loader, way, image)
        assert result.stdout == "error 200"
        assert "truncated" in result.stderr


def test_kernels_in_a_library_that_is_opened_twice(nogpu: Nogpu) -> None:
    nogpu.build(REPORT, "-shared", "-Xcompiler=-fPIC", SM_90_ONLY, name="libreport.so")
    nogpu.execute("g++", nogpu.write("opener.cpp", OPENER))
    assert nogpu.run("./a.out").stdout == "ran 900" * 2


def test_sass_only_binary(nogpu: Nogpu) -> None:
    runtime = ["-cudart=none", "-Xlinker", f"{nogpu.toolkit}/lib/libcudart.so.13"]
    nogpu.execute(nogpu.toolkit / "bin/nvcc", nogpu.write("a.cu", PROGRAM), SM_90_ONLY, *runtime)
    result = nogpu.run("./a.out")
    assert result.stdout == "error 209"
    assert "only SASS" in result.stderr
    assert "-gencode arch=compute_90,code=compute_90" in result.stderr


def test_static_runtime_binary(nogpu: Nogpu) -> None:
    nogpu.execute(nogpu.toolkit / "bin/nvcc", nogpu.write("a.cu", PROGRAM))
    result = nogpu.run("./a.out")
    assert result.stdout.startswith("error")
    assert "static" in result.stderr
    assert "cudart" in result.stderr
