#pragma once

// Loads PTX text and runs it, through the Driver API.

#include <cuda.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "ptx/forms.hpp"

namespace nogpu::ptx::testing {

// Throws unless it is CUDA_SUCCESS.
void require(CUresult status);

// A context on the first device of the profile that NOGPU_GPU names, made on first use.
void useContext();
// After a sticky error.
void replaceContext();

class DeviceBytes {
 public:
  explicit DeviceBytes(std::size_t size, const void* contents = nullptr);
  template <typename T>
  explicit DeviceBytes(const std::vector<T>& values)
      : DeviceBytes(values.size() * sizeof(T), values.data()) {}
  ~DeviceBytes() { cuMemFree(address_); }
  DeviceBytes(const DeviceBytes&) = delete;
  DeviceBytes& operator=(const DeviceBytes&) = delete;

  std::uint64_t address() const { return address_; }

  template <typename T>
  std::vector<T> read() const {
    std::vector<T> values(size_ / sizeof(T));
    require(cuMemcpyDtoH(values.data(), address_, size_));
    return values;
  }

 private:
  CUdeviceptr address_ = 0;
  std::size_t size_;
};

class LoadedModule {
 public:
  explicit LoadedModule(const std::string& text);
  ~LoadedModule() { cuModuleUnload(module_); }
  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;

  // Launches and waits. Every parameter of the kernel has 64 bits.
  CUresult tryRun(const std::string& kernel, unsigned blocks, unsigned threads,
                  std::vector<std::uint64_t> arguments) const;
  void run(unsigned blocks, unsigned threads, std::vector<std::uint64_t> arguments) const {
    require(tryRun("k", blocks, threads, std::move(arguments)));
  }

 private:
  CUmodule module_ = nullptr;
};

// ctest runs these tests under enough profiles to reach every form. Whether this is the first that runs the
// target.
bool isTestedHere(machine::Target target);

// For tests that the first profile covers.
class PortableTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!isTestedHere({75})) GTEST_SKIP() << "tested under the h100 profile";
  }
};

// A kernel `k` with the parameters `in` and `out`, loaded into the registers of those names. The register
// `tid` is the thread's number in the grid.
std::string kernelText(Dialect dialect, std::string_view body, std::string_view declarations = "");

}  // namespace nogpu::ptx::testing
