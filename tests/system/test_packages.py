"""The packages that `make wheel deb` left, and `cmake --install`, each used outside the checkout."""

import os
import re
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
import yaml
from conftest import BUILD, Nogpu

ROOT = Path(__file__).resolve().parents[2]
SAXPY = "1000 of 1000 elements are right on NVIDIA H100 80GB HBM3\n"
# Root could write to a read-only folder.
NOT_ROOT = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []


def package(suffix):
    [file] = BUILD.glob(f"dist/*.{suffix}")
    return file


@pytest.fixture(scope="module")
def outside():
    """A folder with spaces in its path, which any user can read."""
    with tempfile.TemporaryDirectory(prefix="nogpu installed ") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def action(outside):
    """Runs the GitHub Action's first step as a runner would, and gives the files that the step wrote."""

    def install(status=0, **given):
        definition = yaml.safe_load((ROOT / "action.yml").read_text())
        step = definition["runs"]["steps"][0]
        inputs = {name: each.get("default") for name, each in definition["inputs"].items()} | given
        env = {name: inputs[re.search(r"inputs\.(\S+)", value)[1]] for name, value in step["env"].items()}
        work = Path(tempfile.mkdtemp(dir=outside))
        work.chmod(0o755)
        files = {name: work / name for name in ["GITHUB_PATH", "GITHUB_ENV", "GITHUB_OUTPUT"]}
        env |= files | {"RUNNER_TEMP": work, "GITHUB_ACTION_PATH": ROOT, "GITHUB_JOB": "test"}
        result = Nogpu(work, work / "unused").execute("bash", "-c", step["run"], env=env, status=status)
        return {name: file.read_text() for name, file in files.items() if file.exists()}, result.stderr

    return install


@pytest.fixture(scope="module")
def job(action):
    """The wheel with its extra, in a new virtual environment."""
    return action(package=str(package("whl")), gpu="b200", gpus="2")[0]


def user_of(command, outside):
    """Knows nothing of the checkout."""
    folder = Path(tempfile.mkdtemp(dir=outside))
    folder.chmod(0o777)
    shutil.copy(ROOT / "examples/saxpy.cu", folder)
    user = Nogpu(folder, folder / "cache")
    user.path = command
    user.environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "TMPDIR": str(folder)}
    return user


@pytest.fixture
def wheel(job, outside):
    return user_of((Path(job["GITHUB_PATH"].strip()) / "nogpu").resolve(), outside)


@pytest.mark.parametrize("home", ["writable", "read-only", "missing", "unset"])
def test_the_wheel_runs_a_file_for_any_user(wheel, home):
    del wheel.environment["HOME"]
    path = wheel.folder / "home"
    if home in ("writable", "read-only"):
        path.mkdir()
        path.chmod(0o777 if home == "writable" else 0o555)
    env = {} if home == "unset" else {"HOME": str(path)}
    result = wheel.execute(*NOT_ROOT, wheel.path, "run", "saxpy.cu", env=env)
    assert (result.stdout, result.stderr) == (SAXPY, "")
    assert (path / ".cache/nogpu/kernels").exists() == (home == "writable")


def test_the_wheel_builds_and_tests_a_project(wheel, tmp_path):
    wheel.environment["TMPDIR"] = str(tmp_path)
    shutil.copytree(Path(__file__).parent / "project", wheel.folder, dirs_exist_ok=True)
    assert wheel.run("make", "-s").stdout == "sum 1570\nNVIDIA H100 80GB HBM3\n"
    assert "memory is never freed" in wheel.run("--check", "./app", status=1).stderr
    assert "NVIDIA T4" in wheel.run("--gpu", "t4", "nvidia-smi", "-L").stdout.replace("Tesla", "NVIDIA")


def test_the_wheel_needs_only_the_c_and_cpp_libraries_of_the_system(wheel):
    prefix = wheel.path.parents[1]
    binaries = [wheel.path, *prefix.glob("lib/nogpu/bin/*"), *prefix.glob("lib/nogpu/lib/*.so*")]
    found = set(re.findall(r"=> (/.*) \(", wheel.execute("ldd", *binaries).stdout))
    others = {Path(file).name.split(".")[0] for file in found if not Path(file).is_relative_to(prefix)}
    assert "libc" in others
    assert others <= {"libc", "libm", "libgcc_s", "libstdc++", "libdl", "libpthread", "librt"}


def test_the_wheel_asks_for_the_toolkit_that_is_tested():
    def pins(name):
        return set(re.findall(r"^[^#\s]+", (ROOT / f"scripts/{name}-requirements.txt").read_text(), re.M))

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert {name: set(each) for name, each in project["project"]["optional-dependencies"].items()} == {
        "compiler": pins("toolkit"),
        "headers": pins("header"),
    }
    assert set(project["build-system"]["requires"][1:]) == pins("toolkit") | pins("header")


def test_the_action_chooses_the_machine_and_names_the_cache(job, wheel):
    variables = dict(line.split("=", 1) for line in job["GITHUB_ENV"].splitlines())
    assert wheel.run("nvidia-smi", "-L", env=variables).stdout.count("B200") == 2
    wheel.run("saxpy.cu", env=variables)
    kept = job["GITHUB_OUTPUT"].split("KEPT\n")[1].splitlines()
    assert any(Path(kept[0]).iterdir())
    assert re.search(r"^key=nogpu-\w{32}$", job["GITHUB_OUTPUT"], re.M)


@pytest.mark.parametrize(
    ("gpu", "cause"), [("h101", "unknown GPU 'h101'"), ("t4\nPATH=/nowhere", "'gpu' must be one line")]
)
def test_the_action_refuses_a_bad_machine(action, gpu, cause):
    files, said = action(status=2, package=str(package("whl")), extras="", gpu=gpu)
    assert cause in said
    assert "GITHUB_ENV" not in files


MARKED_TESTS = """
import ctypes, os, pytest

def machine():
    cuda, name = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(99)
    count, version = ctypes.c_int(), ctypes.c_int()
    assert cuda.cuInit(0) == cuda.cuDeviceGetName(name, 99, 0) == 0
    assert cuda.cuDeviceGetCount(ctypes.byref(count)) == cuda.cuDriverGetVersion(ctypes.byref(version)) == 0
    return name.value.decode().lower(), count.value, version.value

def test_default():
    assert machine() == ("nvidia h100 80gb hbm3", 1, 13050)

@pytest.mark.nogpu_gpu("t4", "b200")
@pytest.mark.nogpu_gpus(3)
def test_each(nogpu_gpu):
    assert nogpu_gpu in machine()[0] and machine()[1] == 3

@pytest.mark.nogpu_driver(580)
def test_old():
    assert machine()[2] == 13000

@pytest.mark.nogpu_driver(580)
def test_wrong():
    assert machine()[1] == 77

@pytest.mark.nogpu_driver(580)
def test_dies():
    os._exit(9)

@pytest.mark.nogpu_gpu("h101")
def test_no_such_gpu():
    pass

@pytest.mark.nogpu_driver(580)
def test_skips():
    pytest.skip("not today")
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_the_pytest_plug_in(wheel, workers):
    wheel.write("test_marked.py", MARKED_TESTS)
    python = wheel.path.with_name("python")
    # Borrows this pytest, so that the test downloads nothing more.
    env = {"PYTHONPATH": str(Path(pytest.__file__).parents[1])}
    report = wheel.execute(python, "-m", "pytest", "--nogpu", "-n", workers, "-rA", env=env, status=1).stdout
    assert sorted(re.findall(r"^(PASSED|FAILED) test_marked.py::(\S+)", report, re.M)) == [
        ("FAILED", "test_dies"),
        ("FAILED", "test_no_such_gpu"),
        ("FAILED", "test_wrong"),
        ("PASSED", "test_default"),
        ("PASSED", "test_each[b200]"),
        ("PASSED", "test_each[t4]"),
        ("PASSED", "test_old"),
    ], report
    for cause in ["assert 1 == 77", "ended with status 9", "unknown GPU 'h101'", "not today"]:
        assert cause in report
    assert (
        "6 skipped"
        in wheel.execute(python, "-m", "pytest", "-k", "not default and not skips", env=env).stdout
    )


def test_the_plug_in_of_a_build_tree(nogpu):
    nogpu.write("test_marked.py", MARKED_TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "pytest_nogpu", "--nogpu", "-k", "each"]
    assert "2 passed" in nogpu.run(*command).stdout


def test_the_deb_names_its_dependencies_and_runs(outside):
    user = user_of(outside / "deb/usr/bin/nogpu", outside)
    user.execute("dpkg-deb", "--extract", package("deb"), outside / "deb")
    assert "libzstd1" in user.execute("dpkg-deb", "--field", package("deb"), "Depends").stdout
    assert not list((outside / "deb/usr/lib").glob("libcuda*"))
    assert user.run("saxpy.cu", env={"NOGPU_TOOLKIT": str(user.toolkit)}).stdout == SAXPY
    refused = user.run("saxpy.cu", env={"NOGPU_TOOLKIT": str(outside)}, status=2)
    assert "which is not a CUDA 13 toolkit" in refused.stderr


def test_the_cmake_package_runs_a_test_under_nogpu(outside):
    prefix = outside / "prefix"
    user = user_of(prefix / "bin/nogpu", outside)
    user.execute("cmake", "--install", BUILD, "--prefix", prefix)
    user.environment["NOGPU_TOOLKIT"] = str(user.toolkit)
    user.write(
        "CMakeLists.txt",
        """cmake_minimum_required(VERSION 3.20)
        project(app LANGUAGES CUDA)
        find_package(nogpu 0.1 REQUIRED)
        enable_testing()
        add_executable(saxpy saxpy.cu)
        nogpu_add_test(NAME saxpy GPU b200 GPUS 2 OPTIONS --check COMMAND saxpy 77)
        nogpu_add_test(NAME words COMMAND printf "<%s>" "a;b" "" GPU)""",
    )
    user.run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CUDA_ARCHITECTURES=90")
    user.execute("cmake", "--build", "build")
    printed = user.execute("ctest", "--test-dir", "build", "-L", "nogpu", "--verbose").stdout
    assert "77 of 77 elements are right on NVIDIA B200" in printed
    assert "<a;b><><GPU>" in printed
