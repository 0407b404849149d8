"""Every call that takes a handle refuses a bad one."""

import re
from pathlib import Path


def test_every_call_refuses_bad_handles(nogpu):
    headers = nogpu.write("headers.c", "#include <cuda.h>\n#include <cuda_runtime_api.h>\n")
    text = nogpu.execute("cpp", "-P", f"-I{nogpu.toolkit}/include", headers).stdout
    names = re.findall(r"\b(?:CUresult|cudaError_t)\s+(cu\w+)\s*\([^()]*\)\s*;", text)
    nogpu.write("functions.inc", "".join(f"SWEEP({name})\n" for name in sorted(set(names))))
    source = nogpu.write("sweep.cpp", Path(__file__).with_name("handle_sweep.cu").read_text())
    program = nogpu.build(source, "-std=c++20", "-w", "-lcuda")
    *accepted, calls = nogpu.run(program).stdout.splitlines()
    assert accepted == []
    assert int(calls) > 1000
