"""numba-cuda: a histogram with shared memory, barriers and atomics.

nogpu run python examples/python/numba_histogram.py
"""

import numpy as np
from numba import cuda

BINS = 8


@cuda.jit
def histogram(values: np.ndarray, counts: np.ndarray) -> None:
    own_counts = cuda.shared.array(BINS, np.int32)
    thread = cuda.threadIdx.x
    if thread < BINS:
        own_counts[thread] = 0
    cuda.syncthreads()
    for index in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(own_counts, values[index] % BINS, 1)
    cuda.syncthreads()
    if thread < BINS:
        cuda.atomic.add(counts, thread, own_counts[thread])


squares = cuda.to_device(np.arange(100_000, dtype=np.int64) ** 2)
totals = cuda.to_device(np.zeros(BINS, np.int32))
histogram[256, 128](squares, totals)
print(f"squares modulo {BINS}: {totals.copy_to_host().tolist()}")
