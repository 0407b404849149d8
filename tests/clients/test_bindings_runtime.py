"""cuda.bindings.runtime, which the start-up hook leads from NVIDIA's static runtime to nogpu's."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import numpy as np
from cuda.bindings import driver, runtime
from cuda.core import Device

device = Device()
device.set_current()
error, memory = runtime.cudaMalloc(8)
assert error == runtime.cudaMemset(memory, 7, 8)[0] == 0
device.sync()
values = np.zeros(8, np.uint8)
assert driver.cuMemcpyDtoH(values, memory, 8)[0] == 0 and values.tolist() == [7] * 8
assert runtime.cudaGetDeviceProperties(0)[1].name.decode() == device.name
assert driver.cuDeviceGetByPCIBusId(device.pci_bus_id.encode())[0] == 0
assert runtime.cudaSetDevice(99)[0].name == runtime.cudaGetLastError()[0].name == "cudaErrorInvalidDevice"
print(runtime.cudaStreamGetId(0) == runtime.cudaStreamGetId(runtime.cudaStreamPerThread))
"""


@pytest.mark.parametrize("per_thread", [False, True])
def test_runtime_calls_reach_nogpu(per_thread: bool) -> None:
    environment = os.environ | {"CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM": str(int(per_thread))}
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert (result.stderr, result.stdout) == ("", f"{per_thread}\n")
