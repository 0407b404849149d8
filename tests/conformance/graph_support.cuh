// What the programs that test graphs share.
#pragma once

#include "api_support.cuh"

template <typename Work>
cudaGraph_t captured(cudaStream_t stream, const Work& work) {
  cudaGraph_t graph = nullptr;
  CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  CHECK_OK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

inline cudaGraphExec_t instantiate(cudaGraph_t graph, unsigned long long flags = 0) {
  cudaGraphExec_t executable = nullptr;
  CHECK_OK(cudaGraphInstantiate(&executable, graph, flags));
  return executable;
}

// Clears the word, runs the graph and gives the word.
inline int replay(cudaGraphExec_t executable, int* word) {
  CHECK_OK(cudaMemset(word, 0, sizeof *word));
  CHECK_OK(cudaGraphLaunch(executable, nullptr));
  return readInt(word);
}
