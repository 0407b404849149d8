"""Projects that know nothing of nogpu build and pass their own tests under `nogpu run`."""

import shutil
from pathlib import Path

import pytest
from conftest import Nogpu

SUM = "sum 1570\n"
H100 = "NVIDIA H100 80GB HBM3\n"


@pytest.fixture
def project(nogpu: Nogpu) -> Nogpu:
    shutil.copytree(Path(__file__).parent / "project", nogpu.folder, dirs_exist_ok=True)
    return nogpu


def test_makefile_project(project: Nogpu) -> None:
    assert project.run("make", "-s").stdout == SUM + H100
    refused = project.run("--gpu", "b200", "./app", status=1)
    assert "built for sm_90" in refused.stderr


@pytest.mark.parametrize(("generator", "gpu"), [("Unix Makefiles", "h100"), ("Ninja", "rubin")])
def test_cmake_project(project: Nogpu, generator: str, gpu: str) -> None:
    project.run("--gpu", gpu, "cmake", "-G", generator, "-B", "build folder")
    built = project.run("--gpu", gpu, "cmake", "--build", "build folder")
    assert "warning" not in built.stdout + built.stderr
    tested = project.run("--gpu", gpu, "ctest", "--test-dir", "build folder", "--verbose")
    assert SUM in tested.stdout
    assert "0 tests failed out of 2" in tested.stdout


@pytest.mark.parametrize("flags", ["-rdc=true", "-rdc=true -arch=compute_80", "-dlto", "-rdc=true -G"])
def test_separate_compilation(project: Nogpu, flags: str) -> None:
    assert project.run("main.cu", "twice.cu", "polynomial.cu", *flags.split()).stdout == SUM


def test_separate_compilation_with_a_sass_only_part(project: Nogpu) -> None:
    code = "-gencode=arch=compute_90,code=sm_90"
    project.execute(project.toolkit / "bin/nvcc", code, "-dc", "twice.cu")
    result = project.run("main.cu", "polynomial.cu", "twice.o", "-rdc=true", code, status=1)
    assert "only SASS" in result.stderr


@pytest.mark.parametrize(
    "compiler", ["g++ -fuse-ld=bfd", "g++ -fuse-ld=gold", "g++ -fuse-ld=lld", "g++ -Wl,@flags", "clang++-19"]
)
def test_host_links_get_the_shared_runtime(project: Nogpu, compiler: str) -> None:
    project.write("flags", "-Bstatic -lcudart_static -Bdynamic")
    link = f'{compiler} host.cpp -I"$CUDA_HOME/include" -L"$CUDA_HOME/lib64" -lcudart_static && ./a.out'
    assert project.run("sh", "-c", link).stdout == H100


def test_rpath_to_another_runtime_is_overruled(project: Nogpu) -> None:
    rpath = f"--disable-new-dtags,-rpath,{project.toolkit}/lib"
    program = project.build(project.folder / "host.cpp", "-Xlinker", rpath)
    assert "(RPATH)" in project.execute("readelf", "-d", program).stdout
    assert project.run(program).stdout == H100


def test_binaries_stay_ordinary(project: Nogpu) -> None:
    dynamic = project.execute("readelf", "-d", project.build(project.folder / "host.cpp")).stdout
    assert "[libcudart.so.13]" in dynamic
    assert "PATH" not in dynamic
    assert "libcuda.so" not in dynamic
