"""Tile IR that needs a newer GPU or several: small formats, scaled products, and NVLink's pointers."""

import functools
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import nogpu
import numpy as np
import pytest
from cuda.bindings import driver
from numpy.testing import assert_array_equal
from test_tile_memory import ATOMICS, indexes
from test_tile_numbers import check_small_format
from tile_support import (
    ROOT,
    STORAGE,
    Array,
    Writer,
    decode,
    dense,
    encode,
    evaluate,
    in_own_process,
    load,
    must,
    on_machine,
    random_integers,
    tile,
)

GPUS = 3


def small_formats() -> None:
    check_small_format("f4e2m1fn")
    check_small_format("f8e5m3fnu")
    values = np.float32([1, 1.5, 2**-20, 3e30])

    def scales(w: Writer, x: Any) -> list[Any]:
        return [w.FToF("4xf32", w.FToF("4xf8e8m0fnu", x, mode)) for mode in ("ZERO", "POSITIVE_INF")]

    exponents = np.log2(values.astype(np.float64))
    assert_array_equal(
        evaluate(scales, "4xf32 4xf32", ("f32", values)),
        2 ** np.array([np.floor(exponents), np.ceil(exponents)]),
    )

    def negate_nibbles(w: Writer, base: Any) -> Any:
        view = w.partition(dense(w, w.PtrToPtr("ptr<f4e2m1fn>", base), "f4e2m1fn", [6]), [8], "Zero")
        loaded, token = w.LoadViewTko("8xf4e2m1fn", view, indexes(w, 0))
        wide = w.FToF("8xf32", loaded)
        w.StoreViewTko(w.FToF("8xf4e2m1fn", w.NegF("8xf32", wide)), view, indexes(w, 0), token)
        return wide

    memory = nogpu.to_device(np.uint8([0x21, 0x43, 0xF5, 0x77]))
    assert_array_equal(evaluate(negate_nibbles, "8xf32", ("ptr<i8>", memory)), [0.5, 1, 1.5, 2, 3, -6, 0, 0])
    assert_array_equal(memory.to_numpy(), [0xA9, 0xCB, 0x7D, 0x77])

    a, b, c = (
        random_integers((16, 64), 0, -4, 5),
        random_integers((64, 32), 1, -4, 5),
        random_integers((16, 32), 2),
    )
    left, right = 2.0 ** random_integers((16, 2), 3, -2, 3), 2.0 ** random_integers((2, 32), 4, -2, 3)
    operands = zip(
        ["f8e4m3fn", "f8e4m3fn", "f32", "f8e8m0fnu", "f8e8m0fnu"], [a, b, c, left, right], strict=True
    )
    got = evaluate(
        lambda w, *x: w.MmaFScaled("16x32xf32", *x), "16x32xf32", *((e, encode(e, x)) for e, x in operands)
    )
    assert_array_equal(got, (a * left.repeat(32, 1)) @ (b * right.repeat(32, 0)) + c)


def test_small_formats_and_scaled_products() -> None:
    on_machine(small_formats, NOGPU_GPU="rubin")


class Mapped(nogpu.DeviceArray):
    """Memory or a multicast object that every GPU may use."""

    def __init__(self, handle: Any, size: int, model: Array) -> None:
        super().__init__(0, model.dtype)
        self.shape, self.nbytes = model.shape, model.nbytes
        self._address.value = int(must(driver.cuMemAddressReserve(size, 0, 0, 0)))
        must(driver.cuMemMap(self.address, size, 0, handle, 0))
        grants = [driver.CUmemAccessDesc() for _ in range(GPUS)]
        for gpu, grant in enumerate(grants):
            grant.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
            grant.location.id = gpu
            grant.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        must(driver.cuMemSetAccess(self.address, size, grants, GPUS))


def make_team(values: Array) -> tuple[Mapped, list[Mapped]]:
    """The multicast array and each GPU's copy, which starts as its row of `values`."""
    nogpu.synchronize()
    properties = driver.CUmulticastObjectProp()
    properties.numDevices, properties.size = GPUS, values[0].nbytes
    minimum = driver.CUmulticastGranularity_flags.CU_MULTICAST_GRANULARITY_MINIMUM
    size = properties.size = must(driver.cuMulticastGetGranularity(properties, minimum))
    team = must(driver.cuMulticastCreate(properties))
    for gpu in range(GPUS):
        must(driver.cuMulticastAddDevice(team, gpu))
    copies = []
    for gpu, own in enumerate(values):
        place = driver.CUmemAllocationProp()
        place.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        place.location.type, place.location.id = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, gpu
        memory = must(driver.cuMemCreate(size, place, 0))
        must(driver.cuMulticastBindMem(team, 0, memory, 0, size, 0))
        copies.append(Mapped(memory, size, own))
        copies[-1].copy_from(own)
    return Mapped(team, size, values[0]), copies


def check_multimem(element: str, reduction: str) -> None:
    """A tile of 4x8 overhangs a matrix of 3x6."""
    values, given = random_integers((GPUS, 3, 6), 0), random_integers((4, 8), 1)
    team, copies = make_team(encode(element, values))
    text = tile(element, 4, 8)
    writes = element[0] == "i" or reduction == "ADD"

    def run(act: Any) -> Array:
        def body(w: Writer, base: Any, x: Any) -> Any:
            return act(
                w,
                w.partition(dense(w, base, element, [3, 6], "Multicast"), [4, 8], "Zero"),
                x,
                indexes(w, 0, 0),
            )

        return decode(
            element,
            evaluate(body, text, (f"ptr<{element} Multicast>", team), (element, encode(element, given))),
        )

    def load_and_reduce(w: Writer, view: Any, x: Any, index: Any) -> Any:
        total, token = w.MultimemLoadReduceViewTko(text, view, index, None, "ACQUIRE", "SYS", reduction)
        if writes:
            w.MemoryFenceAliasTko(w.MultimemReduceViewTko(view, x, index, token, "RELEASE", "SYS", reduction))
        return total

    def overwrite(w: Writer, view: Any, x: Any, index: Any) -> Any:
        w.MultimemStoreViewTko(view, x, index)
        return x

    assert_array_equal(
        run(load_and_reduce), np.pad(functools.reduce(ATOMICS[reduction], values), [(0, 1), (0, 2)])
    )
    wanted = ATOMICS[reduction](values, given[:3, :6]) if writes else values
    assert_array_equal([decode(element, copy.to_numpy()) for copy in copies], wanted)
    if reduction == "ADD":
        run(overwrite)
        assert_array_equal([decode(element, copy.to_numpy()) for copy in copies], [given[:3, :6]] * GPUS)


def read_by_unicast(peer: nogpu.DeviceArray) -> Array:
    def body(w: Writer, base: Any) -> Any:
        linked = w.PtrToPtr("ptr<i32 Unicast>", base)
        _, token = w.AtomicRMWTko("i32", linked, *indexes(w, 100), None, None, "RELAXED", "SYS", "ADD")
        return w.LoadViewTko(
            "4xi32", w.partition(dense(w, linked, "i32", [4], "Unicast"), [4]), indexes(w, 0), token
        )[0]

    return evaluate(body, "4xi32", ("ptr<i32>", peer))


def linked_pointers() -> None:
    for element in ["i32", "i64", "f16", "bf16", "f32", "f64"]:
        extremes = ["MIN", "MAX"] if "16" in element else []
        for reduction in ATOMICS if element[0] == "i" else ["ADD", *extremes]:
            check_multimem(element, reduction)
    _, copies = make_team(np.arange(4 * GPUS, dtype=STORAGE["i32"]).reshape(GPUS, 4))
    assert_array_equal(read_by_unicast(copies[2]), [108, 9, 10, 11])


def test_unicast_and_multicast() -> None:
    on_machine(linked_pointers, NOGPU_GPU="b200", NOGPU_GPUS=str(GPUS))


def unicast() -> None:
    read_by_unicast(nogpu.zeros(4, np.int32))


def multimem_on_plain_memory() -> None:
    def body(w: Writer, base: Any) -> None:
        view = w.partition(dense(w, base, "i32", [4], "Multicast"), [4])
        w.MultimemStoreViewTko(view, w.Iota("4xi32"), indexes(w, 0))

    evaluate(body, "", ("ptr<i32 Multicast>", nogpu.zeros(4, np.int32)))


def plain_load_of_multicast_memory() -> None:
    evaluate(
        lambda w, base: load(w, base, "4xi32"),
        "4xi32",
        ("ptr<i32>", make_team(np.zeros((GPUS, 4), np.int32))[0]),
    )


@pytest.mark.parametrize(
    ("function", "machine", "reason"),
    [
        (unicast, {"NOGPU_GPU": "h100"}, "needs sm_100, sm_103 or sm_107, and this is sm_90"),
        (small_formats, {}, "f8E5M3FNU needs sm_107, and this is sm_100"),
        (unicast, {"NOGPU_LINK": "pcie"}, "NVLink"),
        (multimem_on_plain_memory, {"NOGPU_LINK": "nvlink"}, "multicast needs NVSwitch"),
        (multimem_on_plain_memory, {}, "needs a multicast address"),
        (plain_load_of_multicast_memory, {}, "a multicast address, which only multimem operations may use"),
    ],
)
def test_refusals_and_faults(function: Any, machine: dict[str, str], reason: str) -> None:
    result = in_own_process(function, **{"NOGPU_GPU": "b200", "NOGPU_GPUS": str(GPUS)} | machine)
    assert result.returncode != 0
    assert any(line.startswith("nogpu:") and reason in line for line in result.stderr.splitlines()), (
        result.stderr
    )


def read_own_copy(fences: bool) -> None:
    team, copies = make_team(np.zeros((GPUS, 4), np.int32))

    def body(w: Writer, everyones: Any, own: Any) -> Any:
        view = w.partition(dense(w, everyones, "i32", [4], "Multicast"), [4])
        token = w.MultimemStoreViewTko(view, w.Iota("4xi32"), indexes(w, 0))
        token = w.MemoryFenceAliasTko(token) if fences else token
        return w.LoadViewTko("4xi32", w.partition(dense(w, own, "i32", [4]), [4]), indexes(w, 0), token)[0]

    assert_array_equal(
        evaluate(body, "4xi32", ("ptr<i32 Multicast>", team), ("ptr<i32>", copies[0])), range(4)
    )


@pytest.mark.parametrize("fences", [False, True])
def test_the_checker_wants_an_alias_fence(fences: bool) -> None:
    command = Path(os.environ["CUDA_HOME"]).parent / "bin" / "nogpu"
    code = f"import {__name__} as tests; tests.read_own_copy({fences})"
    result = subprocess.run(
        [command, "run", "--check=race", "--gpu", "b200", "--gpus", str(GPUS), sys.executable, "-c", code],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert (result.returncode == 0, "alias" in result.stderr) == (fences, not fences), result.stderr


@pytest.fixture(scope="module")
def fused_example(tmp_path_factory: pytest.TempPathFactory) -> list[str | Path]:
    source, folder = ROOT / "examples" / "gemm_all_reduce", tmp_path_factory.mktemp("fused")
    subprocess.run([sys.executable, source / "tile_form.py", folder / "fused.tilebc"], check=True)
    subprocess.run(
        ["nvcc", source / "gemm_all_reduce.cu", "-arch=sm_100", "-lcuda", "-o", folder / "example"],
        check=True,
    )
    return [folder / "example", "--tile", folder / "fused.tilebc"]


@pytest.mark.parametrize(("gpus", "threads"), [(2, 2), (4, 2), (8, 2), (8, 1)])
def test_fused_gemm_and_all_reduce(fused_example: list[str | Path], gpus: int, threads: int) -> None:
    machine = ["NOGPU_GPU=b200", f"NOGPU_GPUS={gpus}", f"NOGPU_THREADS={threads}"]
    lines = subprocess.check_output(["env", *machine, *fused_example], text=True, timeout=600).splitlines()
    assert [line.split()[-1] for line in lines if line.startswith("fused, Tile")] == ["right"] * 2
