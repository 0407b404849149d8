"""Times parsing and linking PTX of several shapes, at one size and at ten times it. Run it under nogpu."""

import ctypes
import json
import time
from collections.abc import Callable

HEADER = ".version 8.0\n.target sm_75\n.address_size 64\n"
COUNT = 20_000
PTX_INPUT = 1


def kernel(body: str, name: str = "k") -> str:
    return f".visible .entry {name}() {{ .reg .b32 %r; .reg .pred %p;\n{body} ret; }}\n"


def each(count: int, line: str) -> str:
    return "".join(line.replace("#", str(i)).replace("^", str(i + 1)) + "\n" for i in range(count))


def files(count: int) -> list[str]:
    link = ".extern .func f^(); .func own() { ret; } .visible .func f#() { call own; call f^; ret; }"
    parts = [line + "\n" for line in each(count, link).splitlines()]
    return [*parts, f".extern .func f0(); .visible .func f{count}() {{ ret; }}" + kernel("call f0;")]


SHAPES: dict[str, Callable[[int], list[str]]] = {
    "Instructions in one kernel": lambda n: [kernel(each(5 * n, "add.u32 %r, %r, #;"))],
    "Registers, declared one by one": lambda n: [kernel(each(n, ".reg .b32 v#; mov.u32 v#, 1;"))],
    "Labels and branches": lambda n: [kernel(each(n, "L#: @%p bra L^;") + f"L{n}:")],
    "Scopes": lambda n: [kernel(each(n, "{ .reg .b32 v; L: mov.u32 v, #; @%p bra L; }"))],
    "Source lines": lambda n: [each(n, '.file ^ "f#.cu"') + kernel(each(n, ".loc ^ ^ 1\nmov.u32 %r, 1;"))],
    "Kernels that call one function": lambda n: [".func f() { ret; }" + each(n, kernel("call f;", "k#"))],
    "Variables": lambda n: [each(n, ".global .u32 g# = #;") + kernel(each(n, "ld.global.u32 %r, [g#];"))],
    "Initial values": lambda n: [".global .u32 table[] = {" + each(10 * n, "#,") + "0};"],
    "Files in one link": lambda n: files(n // 10),
}


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"CUDA error {status}")


def load(cuda: ctypes.CDLL, texts: list[bytes]) -> float:
    start = time.process_time()
    link, module, image = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    if len(texts) > 1:
        check(cuda.cuLinkCreate_v2(0, None, None, ctypes.byref(link)))
        for text in texts:
            size = ctypes.c_size_t(len(text) + 1)
            check(cuda.cuLinkAddData_v2(link, PTX_INPUT, text, size, None, 0, None, None))
        check(cuda.cuLinkComplete(link, ctypes.byref(image), ctypes.byref(ctypes.c_size_t())))
    check(cuda.cuModuleLoadData(ctypes.byref(module), image if link else texts[0]))
    seconds = time.process_time() - start
    check(cuda.cuModuleUnload(module))
    if link:
        check(cuda.cuLinkDestroy(link))
    return seconds


def main() -> None:
    cuda = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    check(cuda.cuInit(0))
    check(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    check(cuda.cuCtxSetCurrent(context))
    for name, shape in SHAPES.items():
        sizes = [[(HEADER + text).encode() for text in shape(count)] for count in [COUNT, 10 * COUNT]]
        small, large = (1000 * min(load(cuda, texts) for _ in range(3)) for texts in sizes)
        print(json.dumps({"name": name, "ms": small, "tenfold_ms": large}), flush=True)


if __name__ == "__main__":
    main()
