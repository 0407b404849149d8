// nvcc: -lcuda
// Memory pools, the virtual memory API, and what processes share.
#include <sys/socket.h>

#include "api_support.cuh"

__global__ void copyWord(int* to, const int* from) { *to = *from; }

namespace {

constexpr std::size_t kMiB = 1 << 20;
constexpr CUmemLocation kGpu{CU_MEM_LOCATION_TYPE_DEVICE, {0}};

std::uint64_t figure(cudaMemPool_t pool, cudaMemPoolAttr attribute) {
  std::uint64_t value = 0;
  CHECK_OK(cudaMemPoolGetAttribute(pool, attribute, &value));
  return value;
}

cudaMemPool_t newPool(std::size_t limit = 0, cudaMemAllocationHandleType handles = cudaMemHandleTypeNone) {
  const cudaMemPoolProps properties{
      cudaMemAllocationTypePinned, handles, {cudaMemLocationTypeDevice, {0}}, nullptr, limit};
  cudaMemPool_t pool = nullptr;
  CHECK_OK(cudaMemPoolCreate(&pool, &properties));
  return pool;
}

// Physical memory of one granule, and what maps it.
struct Granule {
  explicit Granule(CUmemAllocationHandleType handles = CU_MEM_HANDLE_TYPE_NONE) {
    CHECK_OK(cudaSetDevice(0));
    const CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, handles, kGpu};
    CHECK_OK(cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    CHECK_OK(cuMemCreate(&handle, size, &properties, 0));
  }

  CUdeviceptr reserve(std::size_t granules) const {
    CUdeviceptr address = 0;
    CHECK_OK(cuMemAddressReserve(&address, granules * size, 0, 0, 0));
    return address;
  }

  int* mapAt(CUdeviceptr address, CUmemAccess_flags flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE) const {
    const CUmemAccessDesc access{kGpu, flags};
    CHECK_OK(cuMemMap(address, size, 0, handle, 0));
    if (flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) CHECK_OK(cuMemSetAccess(address, size, &access, 1));
    return reinterpret_cast<int*>(address);
  }

  std::size_t size = 0;
  CUmemGenericAllocationHandle handle = 0;
};

// One end of a connection between two processes.
class Link {
 public:
  explicit Link(int socket) : socket_(socket) {}

  template <typename T>
  void send(const T& value) const {
    CHECK(write(socket_, &value, sizeof value) == sizeof value);
  }

  template <typename T>
  T receive() const {
    T value{};
    CHECK(read(socket_, &value, sizeof value) == sizeof value);
    return value;
  }

  void sendDescriptor(int descriptor) const {
    Message message(descriptor);
    CHECK(sendmsg(socket_, &message.header, 0) == 1);
  }

  void* receiveDescriptor() const {
    Message message(-1);
    CHECK(recvmsg(socket_, &message.header, 0) == 1);
    return reinterpret_cast<void*>(static_cast<std::intptr_t>(*message.descriptor()));
  }

 private:
  struct Message {
    explicit Message(int value) {
      *CMSG_FIRSTHDR(&header) = {CMSG_LEN(sizeof value), SOL_SOCKET, SCM_RIGHTS};
      *descriptor() = value;
    }
    int* descriptor() { return reinterpret_cast<int*>(CMSG_DATA(CMSG_FIRSTHDR(&header))); }

    char byte = 0;
    iovec data{&byte, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    msghdr header{nullptr, 0, &data, 1, control, sizeof control};
  };

  int socket_;
};

// Forks before either side has used CUDA.
template <typename Exporter, typename Importer>
void inTwoProcesses(const Exporter& exporter, const Importer& importer) {
  int sockets[2];
  CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
  const pid_t child = fork();
  close(sockets[child == 0 ? 0 : 1]);
  CHECK_OK(cudaSetDevice(0));
  if (child == 0) {
    importer(Link(sockets[1]));
    _exit(EXIT_SUCCESS);
  }
  exporter(Link(sockets[0]));
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

void addAndReport(int* shared, Link link) {
  add<<<1, 1>>>(shared, 2);
  CHECK_EQ(readInt(shared), 42);
  link.send(true);
}

void setAndAwait(int* shared, Link link, const auto& handOver) {
  const int forty = 40;
  CHECK_OK(cudaMemcpy(shared, &forty, sizeof forty, cudaMemcpyDefault));
  CHECK_OK(cudaDeviceSynchronize());
  handOver();
  link.receive<bool>();
  CHECK_EQ(readInt(shared), 42);
}

}  // namespace

TEST_CASE(aStreamReusesWhatItHasFreed) {
  const Gate gate;
  cudaStream_t stream = newStream();
  cudaMemPool_t pool = newPool();
  const DeviceArray<int> total(1);
  gate.block(stream);
  int* first = nullptr;
  for (int round = 0; round < 50; ++round) {
    int* memory = nullptr;
    CHECK_OK(cudaMallocFromPoolAsync(&memory, 20 * kMiB, pool, stream));
    if (round == 0) first = memory;
    CHECK_EQ(memory, first);
    CHECK_OK(cudaMemcpyAsync(memory, total.get(), sizeof(int), cudaMemcpyDefault, stream));
    add<<<1, 1, 0, stream>>>(memory, 1);
    CHECK_OK(cudaMemcpyAsync(total.get(), memory, sizeof(int), cudaMemcpyDefault, stream));
    CHECK_OK(cudaFreeAsync(memory, stream));
  }
  int off = 0;
  CHECK_OK(cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowInternalDependencies, &off));
  int* elsewhere = nullptr;
  CHECK_OK(cudaMallocFromPoolAsync(&elsewhere, 20 * kMiB, pool, newStream()));
  CHECK(elsewhere != first);
  gate.open();
  CHECK_OK(cudaStreamSynchronize(stream));
  CHECK_EQ(readInt(total.get()), 50);
}

TEST_CASE(aPoolKeepsMemoryUpToItsThreshold) {
  cudaStream_t stream = newStream();
  cudaMemPool_t pool = nullptr;
  CHECK_OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  const auto useAndFree = [&] {
    void* memory = nullptr;
    CHECK_OK(cudaMallocAsync(&memory, 8 * kMiB, stream));
    CHECK_EQ(figure(pool, cudaMemPoolAttrUsedMemCurrent), 8 * kMiB);
    CHECK_OK(cudaFreeAsync(memory, stream));
    CHECK_OK(cudaStreamSynchronize(stream));
    CHECK(figure(pool, cudaMemPoolAttrUsedMemCurrent) == 0);
    return figure(pool, cudaMemPoolAttrReservedMemCurrent);
  };
  CHECK(useAndFree() == 0);
  std::uint64_t value = UINT64_MAX;
  CHECK_OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &value));
  CHECK(useAndFree() >= 8 * kMiB);
  CHECK_OK(cudaMemPoolTrimTo(pool, 0));
  CHECK(figure(pool, cudaMemPoolAttrReservedMemCurrent) == 0);
  CHECK_EQ(figure(pool, cudaMemPoolAttrUsedMemHigh), 8 * kMiB);
  CHECK_EQ(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &value), cudaErrorInvalidValue);
  CHECK_EQ(cudaMemPoolDestroy(pool), cudaErrorInvalidValue);
}

TEST_CASE(aPoolHasALimitAndOutlivesItsHandle) {
  cudaMemPool_t pool = newPool(64 * kMiB);
  CHECK_OK(cudaDeviceSetMemPool(0, pool));
  int* memory = nullptr;
  CHECK_EQ(cudaMallocAsync(&memory, 128 * kMiB, nullptr), cudaErrorMemoryAllocation);
  CHECK_OK(cudaMallocAsync(&memory, kMiB, nullptr));
  CHECK_OK(cudaMemPoolDestroy(pool));
  cudaMemPool_t current = nullptr;
  CHECK_OK(cudaDeviceGetMemPool(&current, 0));
  CHECK(current != pool);
  CHECK_OK(cudaMemset(memory, 0, sizeof(int)));
  add<<<1, 3>>>(memory, 1);
  CHECK_EQ(readInt(memory), 3);
  CHECK_OK(cudaFree(memory));
}

TEST_CASE(mappingsAliasAndAdjoin) {
  const Granule first;
  const Granule second;
  const CUdeviceptr range = first.reserve(3);
  int* start = first.mapAt(range);
  int* next = second.mapAt(range + first.size);
  int* alias = first.mapAt(range + (2 * first.size));
  CHECK_EQ(cuMemMap(range, first.size, 0, second.handle, 0), CUDA_ERROR_INVALID_VALUE);
  CHECK_OK(cuMemRelease(first.handle));
  const std::vector<int> values = counting(2 * first.size / sizeof(int));
  CHECK_OK(cudaMemcpy(start, values.data(), 2 * first.size, cudaMemcpyDefault));
  add<<<1, 1>>>(alias + 5, 100);
  CHECK_EQ(readInt(start + 5), 105);
  CHECK_EQ(readInt(next), values[values.size() / 2]);
  CHECK_EQ(cuMemUnmap(range, first.size / 2), CUDA_ERROR_INVALID_VALUE);
  CHECK_EQ(cuMemAddressFree(range, 3 * first.size), CUDA_ERROR_INVALID_VALUE);
  CHECK_OK(cuMemUnmap(range, 3 * first.size));
  CHECK_EQ(readInt(second.mapAt(range)), values[values.size() / 2]);
  CHECK_OK(cuMemUnmap(range, first.size));
  CHECK_OK(cuMemAddressFree(range, 3 * first.size));
}

TEST_CASE(aMappingHasNoAccessUntilItIsGiven) {
  const Granule granule;
  add<<<1, 1>>>(granule.mapAt(granule.reserve(1), CU_MEM_ACCESS_FLAGS_PROT_NONE), 1);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

TEST_CASE(aReadOnlyMappingCannotBeWritten) {
  const Granule granule;
  int* writable = granule.mapAt(granule.reserve(1));
  int* readOnly = granule.mapAt(granule.reserve(1), CU_MEM_ACCESS_FLAGS_PROT_READ);
  CHECK_OK(cudaMemset(writable, 1, sizeof(int)));
  copyWord<<<1, 1>>>(writable + 1, readOnly);
  CHECK_EQ(readInt(writable + 1), 0x01010101);
  copyWord<<<1, 1>>>(readOnly, writable);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

TEST_CASE(processesShareAnAllocation) {
  inTwoProcesses(
      [](Link link) {
        const DeviceArray<int> neighbour(1);
        const DeviceArray<int> shared(1);
        cudaIpcMemHandle_t handle{};
        CHECK_OK(cudaIpcGetMemHandle(&handle, shared.get()));
        void* own = nullptr;
        CHECK(cudaIpcOpenMemHandle(&own, handle, cudaIpcMemLazyEnablePeerAccess) != cudaSuccess);
        setAndAwait(shared.get(), link, [&] { link.send(handle); });
      },
      [](Link link) {
        const auto handle = link.receive<cudaIpcMemHandle_t>();
        void* opened[2] = {};
        for (void*& pointer : opened)
          CHECK_OK(cudaIpcOpenMemHandle(&pointer, handle, cudaIpcMemLazyEnablePeerAccess));
        CHECK_EQ(opened[0], opened[1]);
        CHECK_OK(cudaIpcCloseMemHandle(opened[0]));
        addAndReport(static_cast<int*>(opened[0]), link);
        CHECK_OK(cudaIpcCloseMemHandle(opened[0]));
        CHECK(cudaIpcCloseMemHandle(opened[0]) != cudaSuccess);
      });
}

TEST_CASE(processesShareAnEvent) {
  inTwoProcesses(
      [](Link link) {
        const Gate gate;
        cudaEvent_t event = newEvent(cudaEventInterprocess | cudaEventDisableTiming);
        cudaIpcEventHandle_t handle{};
        CHECK_OK(cudaIpcGetEventHandle(&handle, event));
        gate.block(nullptr);
        CHECK_OK(cudaEventRecord(event));
        link.send(handle);
        link.receive<bool>();
        gate.open();
        link.receive<bool>();
      },
      [](Link link) {
        cudaEvent_t event = nullptr;
        cudaStream_t stream = newStream();
        CHECK_OK(cudaIpcOpenEventHandle(&event, link.receive<cudaIpcEventHandle_t>()));
        CHECK_OK(cudaStreamWaitEvent(stream, event));
        CHECK_EQ(cudaEventQuery(event), cudaErrorNotReady);
        CHECK_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
        link.send(true);
        CHECK_OK(cudaStreamSynchronize(stream));
        CHECK_OK(cudaEventQuery(event));
        link.send(true);
      });
}

TEST_CASE(processesSharePhysicalMemory) {
  constexpr auto kType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  inTwoProcesses(
      [](Link link) {
        int descriptor = -1;
        CHECK_EQ(cuMemExportToShareableHandle(&descriptor, Granule().handle, kType, 0),
                 CUDA_ERROR_INVALID_VALUE);
        const Granule granule(kType);
        CHECK_OK(cuMemExportToShareableHandle(&descriptor, granule.handle, kType, 0));
        setAndAwait(granule.mapAt(granule.reserve(1)), link, [&] { link.sendDescriptor(descriptor); });
      },
      [](Link link) {
        Granule granule;
        CHECK_OK(cuMemImportFromShareableHandle(&granule.handle, link.receiveDescriptor(), kType));
        addAndReport(granule.mapAt(granule.reserve(1)), link);
      });
}

TEST_CASE(processesShareAPool) {
  constexpr auto kType = cudaMemHandleTypePosixFileDescriptor;
  inTwoProcesses(
      [](Link link) {
        cudaMemPool_t pool = newPool(0, kType);
        int* memory = nullptr;
        for (int i = 0; i < 2; ++i) CHECK_OK(cudaMallocFromPoolAsync(&memory, 100, pool, nullptr));
        int descriptor = -1;
        cudaMemPoolPtrExportData exported{};
        CHECK_OK(cudaMemPoolExportToShareableHandle(&descriptor, pool, kType, 0));
        CHECK_OK(cudaMemPoolExportPointer(&exported, memory));
        link.sendDescriptor(descriptor);
        setAndAwait(memory, link, [&] { link.send(exported); });
      },
      [](Link link) {
        cudaMemPool_t pool = nullptr;
        CHECK_OK(cudaMemPoolImportFromShareableHandle(&pool, link.receiveDescriptor(), kType, 0));
        auto exported = link.receive<cudaMemPoolPtrExportData>();
        void* memory = nullptr;
        CHECK(cudaMallocFromPoolAsync(&memory, 4, pool, nullptr) != cudaSuccess);
        CHECK_OK(cudaMemPoolImportPointer(&memory, pool, &exported));
        addAndReport(static_cast<int*>(memory), link);
        CHECK_OK(cudaFree(memory));
      });
}
