#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "device/memory/heap.hpp"
#include "driver/handles.hpp"
#include "machine/settings.hpp"

namespace nogpu::driver {

class Context;
class Event;
class Executable;
class Function;
class Graph;
class Kernel;
class Library;
class Module;
class Pool;
struct Node;
struct Array;
struct MipmappedArray;
struct TextureObject;
struct Stream;
struct UserObject;

// A device that the process can see.
struct Device {
  explicit Device(int index) : machineIndex(index) {}

  const int machineIndex;  // differs from its ordinal under CUDA_VISIBLE_DEVICES
  // The primary context keeps its handle while it is destroyed and made anew.
  CUctx_st* const primaryHandle = newHandle<CUcontext>();
  std::mutex primaryMutex;
  int primaryUsers = 0;
  unsigned primaryFlags = 0;
};

// All the state of the process. It is never destroyed, because programs call CUDA from static destructors.
struct Driver {
  Driver();

  Device& device(CUdevice ordinal);
  int attribute(CUdevice ordinal, CUdevice_attribute attribute);
  // Null if that context is gone.
  std::shared_ptr<Context> findContext(std::uint64_t id) const;

  const machine::Settings& settings;
  const machine::GpuProfile& gpu;
  const bool launchesBlock;
  std::deque<Device> devices;
  device::Heap heap;

  HandleTable<CUcontext, Context, CUDA_ERROR_INVALID_CONTEXT> contexts;
  HandleTable<CUstream, Stream> streams;
  HandleTable<CUevent, Event> events;
  HandleTable<CUarray, Array> arrays;
  HandleTable<CUmipmappedArray, MipmappedArray> mipmappedArrays;
  HandleTable<CUtexObject, TextureObject, CUDA_ERROR_INVALID_VALUE> textures;  // and surfaces
  HandleTable<CUlibrary, Library> libraries;
  HandleTable<CUkernel, Kernel> kernels;
  HandleTable<CUmodule, Module> modules;
  HandleTable<CUfunction, Function> functions;
  HandleTable<CUmemoryPool, Pool, CUDA_ERROR_INVALID_VALUE> pools;
  HandleTable<CUgraph, Graph, CUDA_ERROR_INVALID_VALUE> graphs;
  HandleTable<CUgraphNode, Node, CUDA_ERROR_INVALID_VALUE> nodes;
  HandleTable<CUgraphExec, Executable, CUDA_ERROR_INVALID_VALUE> executables;
  HandleTable<CUuserObject, UserObject, CUDA_ERROR_INVALID_VALUE> userObjects;
};

void initialize();

// Only after requireInitialized().
Driver& state();

}  // namespace nogpu::driver
