// The ways to run a case: CUDA, an OpenCL runtime, or the OpenMP loop.
#pragma once

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include <fstream>
#include <sstream>
#include <stdexcept>

#include "cases.cuh"

namespace bench {

inline void require(int status, const std::string& what) {
  if (status != 0) throw std::runtime_error(what + " failed with " + std::to_string(status));
}

// Holds the case's data. Compiling is left to the first launch, so that it can be timed.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void launch() = 0;
  virtual void wait() {}
  virtual Buffer output() = 0;
};

class LoopRunner final : public Runner {
 public:
  explicit LoopRunner(Case job) : job_(std::move(job)) {}
  void launch() override { job_.loop(job_.buffers, job_.n); }
  Buffer output() override { return job_.buffers.back(); }

 private:
  Case job_;
};

class CudaRunner final : public Runner {
 public:
  explicit CudaRunner(const Case& job) : job_(job), n_(job.n), pointers_(job.buffers.size()) {
    for (std::size_t i = 0; i < pointers_.size(); ++i) {
      require(cudaMalloc(&pointers_[i], job.buffers[i].size() * 4), "cudaMalloc");
      require(cudaMemcpy(pointers_[i], job.buffers[i].data(), job.buffers[i].size() * 4, cudaMemcpyDefault),
              "cudaMemcpy");
      arguments_.push_back(&pointers_[i]);
    }
    arguments_.push_back(&n_);
  }
  ~CudaRunner() override {
    for (void* pointer : pointers_) cudaFree(pointer);
  }
  void launch() override {
    require(cudaLaunchKernel(job_.kernel, job_.grid, job_.block, arguments_.data()), job_.name);
  }
  void wait() override { require(cudaDeviceSynchronize(), job_.name); }
  Buffer output() override {
    Buffer result(job_.buffers.back().size());
    require(cudaMemcpy(result.data(), pointers_.back(), result.size() * 4, cudaMemcpyDefault), "cudaMemcpy");
    return result;
  }
  void* pointer(std::size_t index) const { return pointers_[index]; }

 private:
  const Case& job_;
  int n_;
  std::vector<void*> pointers_;
  std::vector<void*> arguments_;
};

struct OpenClDevice {
  // Takes the platform whose name holds `vendor`.
  OpenClDevice(const std::string& vendor, const char* sourceFile) {
    cl_platform_id platforms[16];
    cl_uint count = 0;
    require(clGetPlatformIDs(std::size(platforms), platforms, &count), "finding OpenCL platforms");
    for (cl_uint i = 0; i < count && device == nullptr; ++i) {
      char name[256] = {};
      clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, nullptr);
      if (std::strstr(name, vendor.c_str()) != nullptr)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &device, nullptr);
    }
    if (device == nullptr) throw std::runtime_error("no OpenCL platform is named " + vendor);
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    queue = clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
    source = (std::ostringstream() << std::ifstream(sourceFile).rdbuf()).str();
  }

  cl_device_id device = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
  std::string source;
};

class OpenClRunner final : public Runner {
 public:
  OpenClRunner(const OpenClDevice& device, const Case& job) : device_(device), job_(job) {
    for (const Buffer& buffer : job.buffers) {
      buffers_.push_back(clCreateBuffer(device.context, CL_MEM_COPY_HOST_PTR, buffer.size() * 4,
                                        const_cast<std::uint32_t*>(buffer.data()), nullptr));
    }
  }
  ~OpenClRunner() override {
    for (cl_mem buffer : buffers_) clReleaseMemObject(buffer);
  }
  void launch() override {
    if (kernel_ == nullptr) compile();
    const std::size_t local[] = {job_.block.x, job_.block.y};
    const std::size_t global[] = {local[0] * job_.grid.x, local[1] * job_.grid.y};
    require(clEnqueueNDRangeKernel(device_.queue, kernel_, global[1] > 1 ? 2 : 1, nullptr, global, local, 0,
                                   nullptr, nullptr),
            job_.name);
  }
  void wait() override { require(clFinish(device_.queue), job_.name); }
  Buffer output() override {
    Buffer result(job_.buffers.back().size());
    require(clEnqueueReadBuffer(device_.queue, buffers_.back(), CL_TRUE, 0, result.size() * 4, result.data(),
                                0, nullptr, nullptr),
            job_.name);
    return result;
  }

 private:
  // This kernel alone, as nogpu compiles it.
  void compile() {
    const std::size_t start = device_.source.find("kernel void " + job_.name + "(");
    const std::string own =
        device_.source.substr(start, device_.source.find("\nkernel void ", start) - start);
    const char* text = own.c_str();
    cl_program program = clCreateProgramWithSource(device_.context, 1, &text, nullptr, nullptr);
    require(clBuildProgram(program, 1, &device_.device, "", nullptr, nullptr), "building " + job_.name);
    kernel_ = clCreateKernel(program, job_.name.c_str(), nullptr);
    for (std::size_t i = 0; i < buffers_.size(); ++i)
      require(clSetKernelArg(kernel_, i, sizeof(cl_mem), &buffers_[i]), job_.name);
    if (job_.n != 0) require(clSetKernelArg(kernel_, buffers_.size(), sizeof job_.n, &job_.n), job_.name);
  }

  const OpenClDevice& device_;
  const Case& job_;
  std::vector<cl_mem> buffers_;
  cl_kernel kernel_ = nullptr;
};

}  // namespace bench
