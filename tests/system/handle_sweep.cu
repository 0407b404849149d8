// Gives every function in functions.inc a destroyed, a foreign and a null value for each handle that it
// takes, and prints the calls that succeed. Other handles are live, pointers lead to zeros, and numbers
// are 1.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>

namespace {

using Handles =
    std::tuple<CUstream, CUevent, CUgraph, CUgraphNode, CUgraphExec, CUmemoryPool, CUuserObject, CUlinkState>;

template <typename T, typename Tuple = Handles>
constexpr bool kIsHandle = false;
template <typename T, typename... All>
constexpr bool kIsHandle<T, std::tuple<All...>> = (std::is_same_v<T, All> || ...);

Handles live;
Handles destroyed;
int calls = 0;

bool create(Handles& handles) {
  auto& [stream, event, graph, node, executable, pool, object, linker] = handles;
  const CUmemPoolProps properties{
      CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE}};
  return (cuStreamCreate(&stream, 0) | cuEventCreate(&event, 0) | cuGraphCreate(&graph, 0) |
          cuMemPoolCreate(&pool, &properties) |
          cuUserObjectCreate(
              &object, &calls, [](void*) {}, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) |
          cuLinkCreate(0, nullptr, nullptr, &linker)) == 0 &&
         cuGraphAddEmptyNode(&node, graph, nullptr, 0) == 0 && cuGraphInstantiate(&executable, graph, 0) == 0;
}

bool destroy(const Handles& handles) {
  const auto& [stream, event, graph, node, executable, pool, object, linker] = handles;
  return (cuStreamDestroy(stream) | cuEventDestroy(event) | cuGraphDestroy(graph) |
          cuGraphExecDestroy(executable) | cuMemPoolDestroy(pool) | cuUserObjectRelease(object, 1) |
          cuLinkDestroy(linker)) == 0;
}

template <typename T>
T plainArgument() {
  alignas(64) static char zeros[4096];
  if constexpr (kIsHandle<T>) {
    return std::get<T>(live);
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(std::memset(zeros, 0, sizeof zeros));
  } else if constexpr (std::is_integral_v<T>) {
    return 1;
  } else {
    return {};
  }
}

template <std::size_t Index, typename Result, typename... Parameters>
void spoil(const char* name, Result (*function)(Parameters...)) {
  using T = std::tuple_element_t<Index, std::tuple<Parameters...>>;
  if constexpr (kIsHandle<T>) {
    using Other = std::conditional_t<std::is_same_v<T, CUevent>, CUgraph, CUevent>;
    const std::pair<const char*, T> bad[] = {{"destroyed", std::get<T>(destroyed)},
                                             {"foreign", reinterpret_cast<T>(std::get<Other>(live))},
                                             {"null", nullptr}};
    for (const auto& [kind, handle] : bad) {
      if (handle == nullptr && std::is_same_v<T, CUstream>) continue;  // the default stream
      std::tuple<Parameters...> arguments{plainArgument<Parameters>()...};
      std::get<Index>(arguments) = handle;
      ++calls;
      if (std::apply(function, arguments) == 0)
        std::printf("%s accepts a %s argument %zu\n", name, kind, Index);
    }
  }
}

template <typename Result, typename... Parameters>
void sweep(const char* name, Result (*function)(Parameters...)) {
  [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    (spoil<Index>(name, function), ...);
  }(std::index_sequence_for<Parameters...>());
}

}  // namespace

#define SWEEP(function) sweep(#function, function);

int main() {
  if (cudaFree(nullptr) != cudaSuccess || !create(live) || !create(destroyed) || !destroy(destroyed))
    return 1;
#if __has_include("functions.inc")
#include "functions.inc"
#else
  SWEEP(cuStreamQuery)
#endif
  std::printf("%d\n", calls);
  return destroy(live) && cudaDeviceSynchronize() == cudaSuccess ? 0 : 2;
}
