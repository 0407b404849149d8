#pragma once

// What `nvidia-smi topo` prints.
namespace nogpu::cli {

void printLinkMatrix();
// `capability` is one of r, w, n, a and p: reads, writes, NVLink, atomics and PCIe.
void printPeerMatrix(char capability);

}  // namespace nogpu::cli
