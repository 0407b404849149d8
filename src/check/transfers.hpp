#pragma once

// Checks the work that touches memory in bulk: copies, fills, stream memory operations and library calls.

#include "check/work.hpp"

namespace nogpu::check {

// `before` is what the work knew without `operation`.
void checkCopies(const Operation& operation, std::span<const abi::BoxCopy> copies, const Knowledge& before,
                 Work& work);
void checkFlagWrite(const Operation& operation, const std::byte* word, unsigned size, const Knowledge& before,
                    const Work& work);
// What one learns from the value of a flag.
Knowledge releasedAt(const std::byte* word);

std::shared_ptr<abi::LibraryWatch> watchLibrary(const Operation& operation, const Knowledge& before);
void checkLibraryReach(const abi::Box& bytes);
// The library call whose chunk this thread runs, or else the API call that it is in.
Side describeRefusedCall();

}  // namespace nogpu::check
