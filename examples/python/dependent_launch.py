"""Programmatic dependent launch in cuda.core: a kernel may start before the one ahead of it has ended.

nogpu run python examples/python/dependent_launch.py
"""

import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, ProgramOptions, launch

SOURCE = """
extern "C" __global__ void produce(int* squares) {
  asm volatile("griddepcontrol.launch_dependents;");
  squares[threadIdx.x] = threadIdx.x * threadIdx.x;
}

extern "C" __global__ void consume(const int* squares, int* sums) {
  const int own = threadIdx.x;  // work that does not need the producer can overlap with it
  asm volatile("griddepcontrol.wait;" ::: "memory");
  sums[own] = own + squares[blockDim.x - 1 - own];
}
"""
COUNT = 5

device = Device()
device.set_current()
stream = device.create_stream()
code = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin")
squares = device.allocate(COUNT * 4, stream=stream)
sums = LegacyPinnedMemoryResource().allocate(COUNT * 4)

launch(stream, LaunchConfig(grid=1, block=COUNT), code.get_kernel("produce"), squares)
dependent = LaunchConfig(grid=1, block=COUNT, programmatic_stream_serialization=True)
launch(stream, dependent, code.get_kernel("consume"), squares, sums)
stream.sync()
print(np.from_dlpack(sums).view(np.int32).tolist())
