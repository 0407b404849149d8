"""Tile C++ through nvcc, and the stand-in tileiras. tests/clients has the operations and cuTile Python."""

from pathlib import Path

import pytest
from conftest import BUILD, Nogpu

CASES = Path(__file__).with_name("tile_cases.cu")
TILE = ["--enable-tile", "-std=c++20", "-lineinfo"]
LIBRARY = BUILD / "cuda" / "lib" / "nogpu.tilelib"
TILEIRAS = BUILD / "cuda" / "bin" / "tileiras"

CALLER = """
#include <cuda_tile.h>
using Row = cuda::tiles::tile<int, cuda::tiles::shape<4>>;
__experimental_foreign_decl__ __experimental_foreign_name__(CALLEE)
Row call([[cutile::experimental_inout]] Row);
__tile_global__ void k(int* p) {
  cuda::tiles::store(p + cuda::tiles::iota<Row>(), call(cuda::tiles::iota<Row>()));
}
"""


def place_of(comment: str) -> str:
    (line,) = (n for n, text in enumerate(CASES.read_text().splitlines(), 1) if text.endswith(comment))
    return f"tile_cases.cu:{line}"


@pytest.fixture(scope="module")
def program(module_nogpu: Nogpu) -> Path:
    return module_nogpu.build(CASES, *TILE, "-gencode", "arch=compute_90,code=sm_90")


@pytest.fixture(scope="module")
def library_program(module_nogpu: Nogpu) -> Path:
    flags = ["-arch=sm_90", "-DWITH_LIBRARY", "--tile-preview=simt", f"-Xtileiras=-l={LIBRARY}"]
    return module_nogpu.build(CASES, *TILE, *flags, name="library")


@pytest.mark.parametrize("case", ["streamsAndGraphs", "registeredHostMemory"])
def test_results(module_nogpu: Nogpu, program: Path, engine: str, case: str) -> None:
    assert module_nogpu.run("--engine", engine, program, case).stderr == ""


@pytest.mark.parametrize(
    ("case", "reason"),
    [("hostPointer", "error 700"), ("overrun", "error 700"), ("misaligned", "not a multiple of the size")],
)
def test_faults_name_the_line(
    module_nogpu: Nogpu, program: Path, engine: str, case: str, reason: str
) -> None:
    message = module_nogpu.run("--engine", engine, program, case).stderr
    assert reason in message
    assert place_of("the line of faults") in message


def test_assertions_name_the_line(module_nogpu: Nogpu, program: Path) -> None:
    message = module_nogpu.run(program, "assertion").stderr
    assert "value > 0" in message
    assert place_of("the line of the assertion") in message


@pytest.mark.parametrize("case", ["smallOverrun", "unwritten", "race"])
def test_the_checkers_name_the_line(module_nogpu: Nogpu, program: Path, case: str) -> None:
    result = module_nogpu.run("--check", program, case, status=None)
    assert result.returncode != 0
    assert place_of("the line of faults") in result.stderr


def test_the_checkers_pass_right_code(module_nogpu: Nogpu, library_program: Path) -> None:
    module_nogpu.run("--check", library_program, "library")
    module_nogpu.run("--check", library_program, "streamsAndGraphs")


def test_a_block_has_no_threads(module_nogpu: Nogpu, program: Path) -> None:
    assert "takes the block (1,1,1), not (32,1,1)" in module_nogpu.run(program, "blockOfThreads").stderr


def test_bytecode_that_stands_for_a_cubin_follows_its_rules(module_nogpu: Nogpu, program: Path) -> None:
    module_nogpu.run("--driver", "580", program, "registeredHostMemory")
    refused = module_nogpu.run("--gpu", "b200", program, "registeredHostMemory", status=1)
    assert "it was built for sm_90" in refused.stderr


def test_a_real_driver_finds_bytecode_and_no_empty_cubin(module_nogpu: Nogpu, program: Path) -> None:
    listing = module_nogpu.execute(module_nogpu.toolkit / "bin" / "cuobjdump", program).stdout
    tile_fatbin = listing.count("Fatbin tile ir code")
    # The other cubins are the SIMT kernels' and the device link's.
    assert (tile_fatbin, listing.count("Fatbin elf code")) == (1, 2)


def test_library_calls(module_nogpu: Nogpu, library_program: Path, engine: str) -> None:
    result = module_nogpu.run("--engine", engine, "--stats", library_program, "library")
    assert [", 1 launch," in line for line in result.stderr.splitlines()] == [True] * 4


def test_the_driver_does_not_compile_library_calls(module_nogpu: Nogpu, library_program: Path) -> None:
    assert (
        "preview features" in module_nogpu.run("--gpu", "b200", library_program, "library", status=1).stderr
    )


def test_rules_of_library_calls(nogpu: Nogpu) -> None:
    def errors(callee: str, *flags: str | Path, version: int = 5) -> str:
        if not (bytecode := nogpu.folder / f"{callee}.tilebc").exists():
            source = nogpu.write("caller.cu", CALLER.replace("CALLEE", f'"{callee}"'))
            nogpu("nvcc", source, *TILE, "-arch=sm_90", "--tile-preview=simt", "--tilebc", "-o", bytecode)
        contents = bytecode.read_bytes()
        bytecode.write_bytes(contents[:9] + bytes([version]) + contents[10:])
        return nogpu.execute(TILEIRAS, bytecode, *flags, status=1).stderr

    assert "need --preview=simt" in errors("nogpu_block_sort")
    assert "no library defines 'nogpu_block_sort'" in errors("nogpu_block_sort", "--preview=simt")
    linked = ["--preview=simt", f"-l={LIBRARY}"]
    assert "valid only at version 13.5" in errors("nogpu_block_sort", *linked, version=4)
    unknown = errors("cholesky", *linked)
    assert "calls 'cholesky'" in unknown
    assert "caller.cu:7" in unknown


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([], "one file of Tile bytecode is needed"),
        (["missing"], "cannot read 'missing'"),
        (["text"], "at offset 0"),
        (["text", "--gpu-name", "sm_75"], "'sm_75' is not an architecture"),
        (["text", "--fast"], "unknown option '--fast'"),
    ],
)
def test_tileiras_refuses(nogpu: Nogpu, arguments: list[str], reason: str) -> None:
    nogpu.write("text", "not bytecode at all")
    assert reason in nogpu.execute(TILEIRAS, *arguments, status=1).stderr
