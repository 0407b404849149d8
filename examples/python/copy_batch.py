"""cuda.core's copy_batch: many copies in one call, and its refusal to be captured.

nogpu run python examples/python/copy_batch.py
"""

import numpy as np
from cuda.core import Device, LegacyPinnedMemoryResource
from cuda.core.utils import CopyOptions, copy_batch

WORDS = [b"one", b"call,", b"four", b"copies"]

device = Device()
device.set_current()
stream = device.create_stream()
pinned = LegacyPinnedMemoryResource()
sources = [pinned.allocate(len(word)) for word in WORDS]
on_device = [device.allocate(len(word), stream=stream) for word in WORDS]
results = [pinned.allocate(len(word)) for word in WORDS]
for source, word in zip(sources, WORDS, strict=True):
    np.from_dlpack(source).view(np.uint8)[:] = list(word)

# The sources are read before the call returns, so they can be reused at once.
copy_batch(stream, sources, on_device, options=CopyOptions(src_access_order="during_api_call"))
for source in sources:
    np.from_dlpack(source)[:] = 0

# The copies of one batch run in any order, so those that depend on them need a batch of their own.
copy_batch(stream, on_device, results)
stream.sync()
print(*(np.from_dlpack(result).tobytes().decode() for result in results))

builder = device.create_graph_builder().begin_building()
try:
    copy_batch(builder.stream, sources, on_device)
except TypeError:
    print("cuda.core refuses to capture a batch")
builder.end_building()
