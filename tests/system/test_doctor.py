"""Driver profiles and `nogpu doctor`, against NVIDIA's rules written out by hand."""

import json
import re
from pathlib import Path
from typing import Any

import pytest
from conftest import Argument, Nogpu
from test_images import KERNEL, LOADER, PROGRAM

GPUS = ["t4", "a100", "rtx4090", "h100", "b200", "rtx5090", "rubin"]
DRIVERS = [580, 590, 595, 610, 615, 620]
FIRST_DRIVER_OF_RUBIN = 615


def codes(*pairs: str) -> list[str]:
    return [f"-gencode=arch=compute_{pair.split(':')[0]},code={pair.split(':')[1]}" for pair in pairs]


# What each of GPUS does with a build: c runs a cubin, j compiles PTX, and - has no image.
# fmt: off
BUILDS = {                                                    # 7.5 8.0 8.9 9.0 10.0 12.0 10.7
    "sm_75":        (["-arch=sm_75"],                           "c   j   j   j   j    j    j"),
    "sm_90":        (["-arch=sm_90"],                           "-   -   -   c   j    j    j"),
    "cubin_80":     (codes("80:sm_80"),                         "-   c   c   -   -    -    -"),
    "cubin_90a":    (codes("90a:sm_90a"),                       "-   -   -   c   -    -    -"),
    "cubin_100f":   (codes("100f:sm_100f"),                     "-   -   -   -   c    -    c"),
    "cubin_100a":   (codes("100a:sm_100a"),                     "-   -   -   -   c    -    -"),
    "cubin_103":    (codes("103:sm_103", "120:sm_120"),         "-   -   -   -   -    c    c"),
    "ptx_80":       (codes("80:compute_80"),                    "-   j   j   j   j    j    j"),
    "ptx_90a":      (codes("90a:compute_90a"),                  "-   -   -   j   -    -    -"),
    "ptx_100f":     (codes("100f:compute_100f"),                "-   -   -   -   j    -    j"),
    "mixed":        (codes("89:sm_89", "100:compute_100"),      "-   -   c   -   j    j    j"),
    "separate":     (["-arch=sm_80", "-rdc=true"],              "-   c   c   j   j    j    j"),
    "compressed":   (["-arch=sm_107", "--compress-mode=speed"], "-   -   -   -   -    j    c"),
}
# fmt: on


def diagnose(nogpu: Nogpu, *arguments: Argument, env: dict[str, str] | None = None) -> dict[str, Any]:
    result = nogpu("doctor", "--json", *arguments, status=None, env=env or {})
    assert result.stdout, result.stderr
    diagnosis: dict[str, Any] = json.loads(result.stdout)
    verdicts = [diagnosis[question]["verdict"] for question in ("platform", "load", "features", "gain")]
    assert result.returncode == int("no" in verdicts)
    return diagnosis


def check_every_machine(nogpu: Nogpu, file: Path, command: list[Argument], row: str, first_jit: int) -> None:
    for gpu, letter in zip(GPUS, row.split(), strict=True):
        for driver in DRIVERS:
            expected = {"c": "cubin", "j": "jit" if driver >= first_jit else 222, "-": 209}[letter]
            if gpu == "rubin" and driver < FIRST_DRIVER_OF_RUBIN:
                expected = 100
            machine = ["--gpu", gpu, "--driver", str(driver)]

            load = diagnose(nogpu, *machine, file)["load"]
            errors = [finding["error"] for finding in load["findings"] if finding["verdict"] == "no"]
            compiles = any("the driver compiles" in finding["reason"] for finding in load["findings"])
            predicted = errors[0] if errors else "jit" if compiles else "cubin"
            assert load["verdict"] == ("no" if errors else "yes")

            output = nogpu.run(*machine, "--record", "run.json", *command).stdout
            if output.startswith("ran"):
                seen = json.loads((nogpu.folder / "run.json").read_text())["kernels"][0]["images"][0]["path"]
            else:
                seen = int(output.removeprefix("error "))
            assert (predicted, seen) == (expected, expected), machine


@pytest.mark.parametrize("name", BUILDS)
def test_prediction_and_run_follow_the_rules(module_nogpu: Nogpu, name: str) -> None:
    flags, row = BUILDS[name]
    program = module_nogpu.build(PROGRAM, *flags, name=name)
    check_every_machine(module_nogpu, program, [program], row, first_jit=620)


def test_older_ptx_needs_no_newer_driver_than_its_own(module_nogpu: Nogpu) -> None:
    loader = module_nogpu.build(LOADER, "-lcuda", name="loader")
    ptx = module_nogpu.build(KERNEL, "-ptx", "-arch=compute_75", name="kernel.ptx")
    for version, first_jit in [("9.0", 580), ("9.2", 595), ("9.4", 615)]:
        ptx.write_text(re.sub(r"\.version \S+", f".version {version}", ptx.read_text()))
        check_every_machine(module_nogpu, ptx, [loader, "file", ptx], "j j j j j j j", first_jit)


NEWER_THINGS = """
#include <cuda.h>
#include <cstdio>
__global__ void follow() { cudaGridDependencySynchronize(); }
int main() {
  size_t count = 0;
  void* found = nullptr;
  int value = 0;
  cudaGraph_t graph;
  unsigned id;
  cudaGraphCreate(&graph, 0);
  printf("%d", cudaGraphGetId(graph, &id));
  printf(" %d", cudaFuncGetParamCount((void*)follow, &count));
  printf(" %d", cuCtxGetLimit(&count, CU_LIMIT_PER_BLOCK_MEMORY_SIZE) == CUDA_ERROR_INVALID_VALUE);
  printf(" %d", cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_TENSOR_MAP_LARGE_TENSOR_MIN_SIZE, 0));
  printf(" %d", cuGetProcAddress("cuMemGetLocationInfo", &found, 13040, 0, nullptr));
  cudaFuncAttributes attributes;
  printf(" %d", cudaFuncGetAttributes(&attributes, follow));
}
"""


@pytest.fixture(scope="module")
def newer(module_nogpu: Nogpu) -> Path:
    return module_nogpu.build(NEWER_THINGS, "-arch=sm_90", "-lcuda", name="newer")


@pytest.mark.parametrize(
    ("driver", "results", "missing"),
    [
        ("580", "36 36 1 1 1 0", ["cudaFuncGetParamCount", "cudaGraphGetId"]),
        ("590", "0 36 1 1 1 0", ["cudaFuncGetParamCount"]),
        ("595", "0 0 1 1 1 0", []),
        ("615", "0 0 0 1 0 0", []),
        ("620", "0 0 0 0 0 0", []),
    ],
)
def test_newer_calls_and_values(
    module_nogpu: Nogpu, newer: Path, driver: str, results: str, missing: list[str]
) -> None:
    assert module_nogpu.run("--driver", driver, newer).stdout == results
    findings = diagnose(module_nogpu, "--driver", driver, newer)["features"]["findings"]
    assert [each["reason"].split()[2].rstrip(",") for each in findings if each["error"] == 36] == missing
    assert [each["verdict"] for each in findings if each["feature"] == "dependent-launch"] == ["yes"]


@pytest.mark.parametrize(
    ("options", "question", "verdict", "words"),
    [
        ("--gpu rubin --os windows --driver-mode tcc", "platform", "no", "WDDM or MCDM"),
        ("--gpu rubin --os windows --driver-mode mcdm", "platform", "yes", "has MCDM"),
        ("--gpu rubin --os windows --driver-mode wddm", "platform", "yes", "since CUDA 13.1"),
        ("--gpu rubin --os windows", "platform", "unknown", "--driver-mode"),
        ("--gpu h100 --os windows --driver-mode tcc", "platform", "yes", "has TCC"),
        ("--gpu rubin --driver 610", "platform", "no", "R615 or later"),
        ("", "platform", "yes", "not bundled a driver"),
        ("", "load", "unknown", "Give a FILE"),
        ("", "features", "unknown", "opt-in"),
        ("", "gain", "unknown", "real GPU"),
        ("--feature mps-v3", "features", "yes", "-p 3"),
        ("--feature mps-v3 --driver 610", "features", "no", "R615 or later"),
        ("--feature mps-v3 --os windows", "features", "no", "Windows has no MPS"),
        ("--feature multicast", "features", "yes", "has it"),
        ("--feature multicast --link nvlink", "features", "no", "NVSwitch"),
        ("--feature multicast --gpu a100", "features", "no", "sm_90"),
        ("--feature dependent-launch --gpu rtx4090", "features", "no", "sm_90"),
        ("--feature clusters,batch-copy-in-graph --driver 615", "features", "no", "R620"),
        ("--feature oversized-shared-memory --gpu rtx5090", "features", "no", "sm_107"),
    ],
)
def test_targets(nogpu: Nogpu, options: str, question: str, verdict: str, words: str) -> None:
    answer = diagnose(nogpu, *options.split())[question]
    assert answer["verdict"] == verdict and words in json.dumps(answer)
    assert all(each["reason"] and (each["remedy"] or each["verdict"] == "yes") for each in answer["findings"])
    assert f"{answer['question']} {verdict.upper()}" in nogpu("doctor", *options.split(), status=None).stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--os mac", "unknown OS"),
        ("--driver-mode tcc", "--os windows"),
        ("--feature warp", "unknown feature"),
        ("--real --gpu t4", "takes no setting"),
        ("absent", "No such file"),
    ],
)
def test_bad_options(nogpu: Nogpu, options: str, words: str) -> None:
    assert words in nogpu("doctor", *options.split(), status=2).stderr


MOCK_DRIVER = """
#include <stdlib.h>
#include <string.h>
static int number(const char* name) { return atoi(getenv(name)); }
int cuInit(unsigned flags) { return number("MOCK_STATUS"); }
int cuDriverGetVersion(int* version) { *version = number("MOCK_VERSION"); return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGetName(char* name, int size, int device) { strcpy(name, "Mock GPU"); return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == 75 ? number("MOCK_SM") / 10 : attribute == 76 ? number("MOCK_SM") % 10 : 0;
  return 0;
}
"""


def test_real_driver(nogpu: Nogpu, newer: Path) -> None:
    nogpu.execute("gcc", "-shared", "-fPIC", nogpu.write("mock.c", MOCK_DRIVER), "-o", "libcuda.so.581.2")
    (nogpu.folder / "libcuda.so.1").symlink_to("libcuda.so.581.2")

    def errors(status: int, version: int, sm: int) -> list[int | None]:
        mock = {"MOCK_STATUS": str(status), "MOCK_VERSION": str(version), "MOCK_SM": str(sm)}
        diagnosis = diagnose(nogpu, "--real", newer, env=mock | {"LD_LIBRARY_PATH": str(nogpu.folder)})
        assert diagnosis["target"]["driver"] == 581
        return [diagnosis[question]["findings"][0]["error"] for question in ("platform", "load")]

    assert errors(0, 13000, 90) == [None, None]
    assert errors(0, 13000, 103) == [None, 222]
    assert errors(0, 13060, 103) == [None, None]
    assert errors(0, 13050, 86) == [None, 209]
    assert errors(0, 12080, 90) == [35, 35]
    assert errors(803, 13000, 90) == [803, 803]


def test_an_old_driver_shows_no_rubin(nogpu: Nogpu) -> None:
    assert (
        nogpu.run("--gpu", "rubin", "--driver", "610", "nvidia-smi", status=6).stdout
        == "No devices were found\n"
    )


def test_machine_files(nogpu: Nogpu) -> None:
    def target(*options: Argument, **env: str) -> tuple[Any, ...]:
        found = diagnose(nogpu, *options, env=env)["target"]
        return tuple(found[key] for key in ("gpu", "gpus", "link", "driver", "os", "driver_mode"))

    stored = Path(__file__).parent / "stored/machine-1.toml"
    assert target("--machine", stored) == ("rubin", 4, "nvlink", 615, "windows", "mcdm")
    assert target("--gpu", "b200", "--machine", stored)[0] == "b200"
    assert target("--machine", stored, NOGPU_GPU="b200")[0] == "rubin"
    assert target(NOGPU_MACHINE=str(stored), NOGPU_GPU="b200")[:2] == ("b200", 4)
    (nogpu.folder / "typed.toml").write_bytes(b'\xef\xbb\xbfGPU = " A100 "\r\ndriver = "R595"\r\n')
    assert target("--machine", "typed.toml")[:4] == ("a100", 1, "nvswitch", 595)
    listing = nogpu.run("sh", "-c", "cd / && nvidia-smi -L", env={"NOGPU_MACHINE": "typed.toml"}).stdout
    assert "A100" in listing


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version = 2\nracks = 3", "of version 2"),
        ("gpu = h100", "line 1: it is not TOML"),
        ("\ngpuz = 'h100'", "line 2: unknown key 'gpuz'"),
        ("gpus = 1.5", "whole number"),
        ("gpu = 'h1000'", "unknown GPU 'h1000'"),
        ("gpu = 't4'\nlink = 'nvlink'", "has no NVLink"),
    ],
)
def test_bad_machine_files(nogpu: Nogpu, text: str, words: str) -> None:
    assert words in nogpu.run("--machine", nogpu.write("bad.toml", text), "true", status=2).stderr
