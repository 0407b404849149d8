#pragma once

// AsyncOperation::Fabric takes a FabricDetail, and then:
//   Submit, SubmitFetches, CommitGroup, AwaitSubmitted  nothing
//   AwaitGroups                                         the groups that may stay pending
//   the others                                          a FabricRequest

#include <cstdint>

#include "abi/multimem.hpp"

namespace nogpu::abi {

enum class FabricOperation : std::uint8_t {
  Get,
  Pull,
  Put,  // or a reduction
  Atomic,
  Exchange,
  CompareExchange,

  Submit,
  SubmitFetches,
  CommitGroup,
  AwaitSubmitted,
  AwaitGroups,
};

struct FabricDetail {
  FabricOperation operation{};
  bool isMultimem = false;
  bool isCounted = false;
  bool lanesDisagree = false;     // on a pull's operands, or some have exited
  std::uint32_t atomicBytes = 0;  // of the value that an atomic changes
};

struct FabricRequest {
  MultimemDetail arithmetic;
  std::uint64_t endpoint;
  std::uint64_t offset;
  std::uint64_t counterOffset;
  std::uint64_t source;  // a shared address, as are the next two
  std::uint64_t destination;
  std::uint64_t barrier;
  std::uint64_t size;
  std::uint64_t byteMask;
};

}  // namespace nogpu::abi
