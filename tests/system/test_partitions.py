"""Locality domains as kernels see them, and the example that splits work between partitions."""

import re
from pathlib import Path

from conftest import Nogpu

# Prints a line for each domain's context: its SM count, then how many blocks named each domain, and how many
# stood on a supplemental SM.
DOMAINS = r"""
#include <cstdio>
__managed__ int counts[3];
__global__ void count() {
  unsigned domain, isSupplemental;
  asm("mov.u32 %0, %%locality_domain_id;" : "=r"(domain));
  asm("mov.u32 %0, %%locality_domain_supplemental_sm;" : "=r"(isSupplemental));
  atomicAdd(&counts[domain], 1);
  atomicAdd(&counts[2], isSupplemental);
}
int main() {
  for (unsigned extras : {0, +cudaDevSmResourceGroupLocalityDomainSupplementalSms})
    for (unsigned id : {0, 1}) {
      cudaDevResource whole, part;
      cudaDevSmResourceGroupParams group{};
      group.flags = cudaDevSmResourceGroupLocalityDomainId | extras;
      group.localityDomainId = id;
      cudaDevResourceDesc_t descriptor;
      cudaExecutionContext_t context;
      cudaStream_t stream;
      cudaDeviceGetDevResource(0, &whole, cudaDevResourceTypeSm);
      cudaDevSmResourceSplit(&part, 1, &whole, nullptr, 0, &group);
      cudaDevResourceGenerateDesc(&descriptor, &part, 1);
      cudaGreenCtxCreate(&context, descriptor, 0, 0);
      cudaExecutionCtxStreamCreate(&stream, context, 0, 0);
      counts[0] = counts[1] = counts[2] = 0;
      count<<<part.sm.smCount, 1, 0, stream>>>();
      if (cudaDeviceSynchronize() != cudaSuccess || cudaGetLastError() != cudaSuccess) return 1;
      std::printf("%u %d %d %d\n", part.sm.smCount, counts[0], counts[1], counts[2]);
    }
}
"""


def test_the_locality_registers_agree_with_the_split(nogpu: Nogpu) -> None:
    program = nogpu.build(DOMAINS, "-arch=compute_100")
    for engine in ["exact", "vector"]:
        lines = nogpu.run("--gpu", "rubin", "--engine", engine, program).stdout.splitlines()
        assert lines == ["100 100 0 0", "100 0 100 0", "110 110 0 10", "102 0 102 2"]


def test_the_example_splits_work_by_the_queried_capacity(nogpu: Nogpu) -> None:
    program = nogpu.build(Path(__file__).parents[2] / "examples" / "unequal_partitions.cu")
    printed = nogpu.run("--gpu", "rubin", program).stdout
    assert re.findall(r"(\d+) SMs, (\d+) blocks", printed) == [
        ("110", "4000"),
        ("102", "4000"),
        ("110", "4150"),
        ("102", "3850"),
    ]
