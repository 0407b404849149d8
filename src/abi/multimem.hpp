#pragma once

// Routine::Multimem takes a MultimemDetail, a multicast address, and then:
//   LoadReduce     which 8 bytes of the result to give
//   Store, Reduce  the low and high 8 bytes of the value
//   a bulk copy    the generic address of its source, its size, and which of each 16 bytes it writes

#include <cstdint>

#include "abi/async_operations.hpp"

namespace nogpu::abi {

enum class MultimemOperation : std::uint8_t { LoadReduce, Store, Reduce };
enum class MultimemElement : std::uint8_t { U32, S32, U64, S64, F16, Bf16, F32, F32Ftz, F64, E4m3, E5m2 };

struct MultimemDetail {
  MultimemOperation operation{};
  CopyReduction reduction{};
  MultimemElement element{};
  bool accumulatesWide = false;  // 16-bit elements in f32, and 8-bit ones in f16
  std::uint32_t bytes = 0;       // of one thread's access; 0 for a bulk copy
};

}  // namespace nogpu::abi
