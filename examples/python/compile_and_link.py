"""cuda.core's Program and Linker: compiles two files apart, links them and launches the result.

nogpu run python examples/python/compile_and_link.py
"""

import numpy as np
from cuda.core import (
    Device,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Linker,
    LinkerOptions,
    Program,
    ProgramOptions,
    launch,
)

KERNEL = """
extern __device__ int cube(int x);
extern "C" __global__ void cubes(int* out) { out[threadIdx.x] = cube(threadIdx.x); }
"""
FUNCTION = "__device__ int cube(int x) { return x * x * x; }"
COUNT = 6

device = Device()
device.set_current()
stream = device.create_stream()
architecture = f"sm_{device.arch}"
buffer = LegacyPinnedMemoryResource().allocate(COUNT * 4)
out = np.from_dlpack(buffer).view(np.int32)

for form in ["ptx", "cubin", "ltoir"]:
    optimise = form == "ltoir" or None
    options = ProgramOptions(arch=architecture, relocatable_device_code=True, link_time_optimization=optimise)
    parts = [Program(source, "c++", options).compile(form) for source in (KERNEL, FUNCTION)]
    linker = Linker(*parts, options=LinkerOptions(arch=architecture, link_time_optimization=optimise))
    kernel = linker.link("cubin").get_kernel("cubes")

    out[:] = 0
    launch(stream, LaunchConfig(grid=1, block=COUNT), kernel, buffer)
    stream.sync()
    print(f"linked from {form}: {out.tolist()}")
