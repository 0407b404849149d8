#pragma once

#include "abi/block_watch.hpp"
#include "ptx/forms.hpp"

namespace nogpu::codegen::lower {

// What the instruction means in PTX's memory model, for the checkers.
abi::SiteFacts factsOf(const ptx::Spelling& spelling);

}  // namespace nogpu::codegen::lower
