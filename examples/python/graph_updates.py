"""cuda.core's graph node updates: changes what a graph does without building it again.

nogpu run python examples/python/graph_updates.py
"""

import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, ProgramOptions
from cuda.core.graph import Graph, GraphDefinition

SOURCE = (
    'extern "C" __global__ void add(int* values, int step) { values[threadIdx.x] += step * threadIdx.x; }'
)
COUNT = 4

device = Device()
device.set_current()
stream = device.create_stream()
add = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin").get_kernel("add")
values = LegacyPinnedMemoryResource().allocate(COUNT * 4)
config = LaunchConfig(grid=1, block=COUNT)


def show(label: str, graph: Graph) -> None:
    graph.launch(stream)
    stream.sync()
    print(f"{label}: {np.from_dlpack(values).view(np.int32).tolist()}")


definition = GraphDefinition()
clear = definition.memset(values, 0, values.size)
step = clear.launch(config, add, values, np.int32(1))
graph = definition.instantiate()
show("as built", graph)

graph[step].update(config=config, kernel=add, args=(values, np.int32(10)))
show("executable node updated", graph)

graph[clear].disable()
show("memset disabled", graph)
graph[clear].enable()

# A change to the definition reaches the executable graph only through an update of the whole.
step.update(args=(values, np.int32(100)))
show("definition changed", graph)
graph.update(definition)
show("whole graph updated", graph)
