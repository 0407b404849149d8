#pragma once

#include "mps/daemon/presence.hpp"

namespace nogpu::mps {

// Answers commands and clients on one thread, until it is told to quit or gets SIGTERM or SIGINT.
void serve(State& state, Presence& presence);

}  // namespace nogpu::mps
