#include "device/exec/own_core.hpp"

#include <sched.h>

#include <array>
#include <atomic>

namespace nogpu::device {
namespace {

std::array<std::atomic<int>, CPU_SETSIZE> workersOn;
thread_local int ownCore = -1;

void noteCore() {
  const int core = sched_getcpu();
  if (core == ownCore || core < 0 || core >= CPU_SETSIZE) return;
  if (ownCore >= 0) --workersOn[ownCore];
  ++workersOn[ownCore = core];
}

}  // namespace

void moveToOwnCore() {
  noteCore();
  cpu_set_t allowed;
  if (ownCore < 0 || workersOn[ownCore] == 1 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t unused = allowed;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (workersOn[core] > 0) CPU_CLR(core, &unused);
  }
  // The system moves it at once, and is then free again.
  if (CPU_COUNT(&unused) == 0 || sched_setaffinity(0, sizeof unused, &unused) != 0) return;
  noteCore();
  sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace nogpu::device
