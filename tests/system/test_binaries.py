"""`nogpu inspect` and `nogpu prune`, with NVIDIA's cuobjdump as the oracle."""

import json
import random
import re
import zipfile
from pathlib import Path
from typing import Any

import pytest
from conftest import Argument, Nogpu
from test_images import LOADER, REPORT

STORED = Path(__file__).parent / "stored"
BOTH = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=[sm_90,compute_90]"]
MAIN = 'extern "C" void printReport();\nint main() { printReport(); }'
SECOND = """
__managed__ int m;
__constant__ int c;
template <int> __global__ void other() { m = c; }
template __global__ void other<2>();
"""


@pytest.fixture(scope="module")
def built(module_nogpu: Nogpu) -> Path:
    """A folder with two objects, their archive, and a program, a library and a fatbin made from them."""
    nogpu = module_nogpu
    nogpu.build(REPORT, "-c", *BOTH, "-Xcompiler=-fPIC", name="report.o")
    nogpu.build(SECOND, "-c", *BOTH, "-Xcompiler=-fPIC", name="an_object_with_a_long_name.o")
    nogpu.execute("g++", "-c", nogpu.write("main.cpp", MAIN))
    objects = ["an_object_with_a_long_name.o", "report.o"]
    nogpu.execute("ar", "rcs", "libreport.a", *objects)
    nogpu.execute("ld", "-r", *objects, "-o", "joined.o")
    for name, flags in {
        "program": ["main.o"],
        "fixed": ["main.o", "-no-pie"],
        "library.so": ["-shared"],
    }.items():
        nogpu.run("g++", *flags, *objects, "-lcudart", "-o", name)
    nogpu.execute("objcopy", "-O", "binary", "-j", ".nv_fatbin", "report.o", "report.fatbin")
    return nogpu.folder


def images(nogpu: Nogpu, file: Argument) -> list[dict[str, Any]]:
    listed: list[dict[str, Any]] = json.loads(nogpu("inspect", "--json", file).stdout)["images"]
    return listed


def dump(nogpu: Nogpu, *arguments: Argument) -> str:
    return nogpu.execute(nogpu.toolkit / "bin/cuobjdump", *arguments).stdout


def targets(nogpu: Nogpu, file: Argument) -> list[str]:
    """As both tools list them."""
    own = [image["target"] for image in images(nogpu, file) if image["kind"] != "native"]
    theirs = re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)", dump(nogpu, "-all", file))
    assert own == [("sm_" if kind == "elf" else "compute_") + number for kind, number in theirs]
    return sorted(set(own))


def link_and_run(nogpu: Nogpu, built: Path, file: str, *options: str) -> str:
    if file not in ("program", "fixed"):
        nogpu.run("g++", built / "main.o", nogpu.folder / file, "-lcudart", "-o", "program")
        file = "program"
    return nogpu.run(*options, f"./{file}").stdout


@pytest.mark.parametrize("file", ["report.o", "libreport.a", "program", "library.so", "report.fatbin"])
def test_inspect_agrees_with_cuobjdump(nogpu: Nogpu, built: Path, file: str) -> None:
    assert targets(nogpu, built / file) == ["compute_80", "compute_90", "sm_80", "sm_90"]

    def symbols(text: str) -> list[str]:
        return [line for line in text.splitlines() if line.startswith("STT_")]

    assert (
        symbols(nogpu("inspect", "--symbols", built / file).stdout)
        == symbols(dump(nogpu, "-symbols", built / file))
        != []
    )


def test_inspect_lists_and_extracts(nogpu: Nogpu, built: Path) -> None:
    listed = {image["target"]: image for image in images(nogpu, built / "report.o")}
    assert all(image["kernels"] == ["report"] for image in listed.values())
    assert [
        (listed[name]["version"], listed[name]["stands_for_cubin"]) for name in ("compute_80", "compute_90")
    ] == [("9.5", True), ("9.5", False)]
    dump(nogpu, "-xelf", "all", built / "report.o")
    assert next(nogpu.folder.glob("*sm_90.cubin")).stat().st_size == listed["sm_90"]["bytes"]
    assert "void other<2>()" in nogpu("inspect", built / "libreport.a").stdout

    ptx = nogpu("inspect", "--ptx", "--arch", "sm_80", built / "report.o").stdout
    assert re.findall(r"\.target \w+", ptx) == [".target sm_80"]
    for file in nogpu("inspect", "--ptx", "-o", "ptx", built / "report.o").stdout.split():
        nogpu.execute(nogpu.toolkit / "bin/ptxas", "-arch=sm_90", file)


def test_inspect_reads_wheels(nogpu: Nogpu, built: Path) -> None:
    with zipfile.ZipFile(nogpu.folder / "a.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("a/__init__.py", "")
        wheel.write(built / "library.so", "a/library.so")
        wheel.write(built / "libreport.a", "../libreport.a")
    assert {image["member"] for image in images(nogpu, "a.whl")} == {
        "a/library.so",
        "../libreport.a:report.o",
        "../libreport.a:an_object_with_a_long_name.o",
    }
    (nogpu.folder / "cut.whl").write_bytes((nogpu.folder / "a.whl").read_bytes()[:-100])
    assert "zip archive is truncated or damaged" in nogpu("inspect", "cut.whl", status=2).stderr


@pytest.mark.parametrize("file", ["report.o", "joined.o", "libreport.a", "program", "fixed", "library.so"])
def test_pruned_and_precompiled_files_link_and_run(nogpu: Nogpu, built: Path, file: str) -> None:
    original = (built / file).read_bytes()
    nogpu("prune", "-arch", "sm_80", built / file, "-o", file)
    assert targets(nogpu, file) == ["compute_80", "sm_80"]
    assert link_and_run(nogpu, built, file, "--gpu", "a100") == "ran 800"
    assert link_and_run(nogpu, built, file, "--gpu", "h100") == "error 209"

    nogpu("prune", "--precompile", *BOTH, "-arch=sm_100,sm_120", built / file, "-o", file)
    assert targets(nogpu, file) == ["compute_80", "compute_90", "sm_100", "sm_120", "sm_80", "sm_90"]
    assert link_and_run(nogpu, built, file, "--gpu", "b200", "--driver", "580") == "ran 900"
    assert (built / file).read_bytes() == original


def test_what_prune_keeps(nogpu: Nogpu, built: Path) -> None:
    def prune(*options: str) -> list[str]:
        nogpu("prune", *options, built / "program", "-o", "program")
        return targets(nogpu, "program")

    assert prune("-arch=sm_90") == ["compute_90", "sm_90"]
    assert nogpu.run("--gpu", "b200", "./program").stdout == "error 209"
    assert prune("-gencode", "arch=compute_90,code=compute_90") == ["compute_90"]
    assert nogpu.run("--gpu", "b200", "./program").stdout == "ran 900"
    assert prune("--arch", "sm_90", "--no-ptx") == ["sm_90"]
    assert "only SASS" in nogpu.run("./program").stderr
    assert "nogpu itself cannot run" in nogpu("doctor", "program").stdout

    nogpu("prune", "-arch=sm_90", "--no-ptx", built / "report.o", "-o", "report.o")
    assert (nogpu.folder / "report.o").stat().st_size < (built / "report.o").stat().st_size


def test_relocatable_code(nogpu: Nogpu, built: Path) -> None:
    nogpu.build(REPORT, "-dc", "-arch=sm_80", name="part.o")
    nogpu("prune", "--precompile", "-arch=sm_90", "part.o", "-o", "pruned.o")
    nogpu("nvcc", "-arch=sm_90", "pruned.o", built / "main.o", "-o", "program")
    assert nogpu.run("--driver", "580", "./program").stdout == "ran 800"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-arch sm_100 input.o -o out.o", "would leave kernel report with no image"),
        ("-arch sm_75 --precompile input.o -o out.o", "would leave kernel report with no image"),
        ("-arch sm_99 --precompile input.o -o out.o", "ptxas failed"),
        ("-arch sm_90 input.o -o input.o", "never changes"),
        ("-arch sm_90 input.o -o link.o", "never changes"),
        ("-arch hopper input.o -o out.o", "not an architecture"),
        ("input.o -o out.o", "needs -arch or -gencode"),
        ("-arch sm_90 /bin/true -o out.o", "no device code"),
    ],
)
def test_prune_refuses(nogpu: Nogpu, built: Path, options: str, words: str) -> None:
    original = (built / "report.o").read_bytes()
    (nogpu.folder / "input.o").write_bytes(original)
    (nogpu.folder / "link.o").symlink_to("input.o")
    assert words in nogpu("prune", *options.split(), status=2).stderr
    assert (nogpu.folder / "input.o").read_bytes() == original and not (nogpu.folder / "out.o").exists()


def test_native_code_spares_the_first_compilation(nogpu: Nogpu, built: Path, engine: str) -> None:
    nogpu("prune", "--precompile", "--host", "-arch=sm_90", built / "program", "-o", "program")
    assert targets(nogpu, "program") == ["compute_90", "sm_90"]
    result = nogpu.run("--engine", engine, "./program", env={"NOGPU_CACHE_DIR": "fresh", "LD_DEBUG": "files"})
    assert result.stdout == "ran 900" and "libcuda.so" in result.stderr
    assert "libnogpu-compiler" not in result.stderr and not (nogpu.folder / "fresh/kernels").exists()


def test_native_code_of_an_earlier_build_is_passed_over(nogpu: Nogpu) -> None:
    result = nogpu.run(nogpu.build(LOADER, "-lcuda"), "file", STORED / "native-1.fatbin")
    assert result.stdout == "ran 900" and "from another build of nogpu" in result.stderr


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "it is empty"),
        (b"hello", "it is not a 64-bit ELF"),
        (b"MZ\x90", "Windows binary"),
        (b"\x50\xed\x55\xba\x01", "truncated or damaged"),
    ],
)
def test_files_of_the_wrong_kind(nogpu: Nogpu, contents: bytes, words: str) -> None:
    (nogpu.folder / "bad").write_bytes(contents)
    for command in ("inspect", "doctor"):
        assert words in nogpu(command, "bad", status=2).stderr


@pytest.mark.parametrize("file", ["libreport.a", "program", "report.fatbin"])
def test_damage_gets_a_message_and_never_a_crash(nogpu: Nogpu, built: Path, file: str) -> None:
    whole = (built / file).read_bytes()
    commands = [["inspect"], ["doctor"], ["prune", "-arch=sm_90", "-o", "out"]]
    (nogpu.folder / "bad").write_bytes(whole[: len(whole) // 2])
    for command in commands:
        assert "truncated or damaged" in nogpu(*command, "bad", status=2).stderr
    chance = random.Random(1)
    headers = [0, whole.index(b"\x50\xed\x55\xba"), len(whole) - 1024]
    for _ in range(60):
        damaged = bytearray(whole)
        for _ in range(4):
            damaged[chance.choice(headers) + chance.randrange(chance.choice([100, 1024]))] = chance.randrange(
                256
            )
        (nogpu.folder / "bad").write_bytes(damaged)
        for command in commands:
            result = nogpu(*command, "bad", status=None)
            assert result.returncode in (0, 1) or (result.returncode == 2 and "bad" in result.stderr), result
