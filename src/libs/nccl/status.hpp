#pragma once

#include "libs/common/entry.hpp"
#include "libs/nccl/message.hpp"

namespace nogpu::libs::nccl {

// The values of ncclResult_t that the files without nccl.h need: it is slow to compile.
inline constexpr int kCudaError = 1;
inline constexpr int kSystemError = 2;
inline constexpr int kInvalidArgument = 4;
inline constexpr int kInvalidUsage = 5;
inline constexpr int kRemoteError = 6;
inline constexpr int kInProgress = 7;

template <typename T>
Bytes bytesOf(const T& value) {
  return {&value, sizeof value};
}

// For a record that another rank has sent.
template <typename T>
T recordIn(const Bytes& bytes) {
  if (bytes.size() != sizeof(T)) refuse(kRemoteError, "another rank sent a malformed record");
  T record;
  std::memcpy(&record, bytes.data(), sizeof record);
  return record;
}

}  // namespace nogpu::libs::nccl
