#include "support/host_cpu.hpp"

#include <cpuid.h>
#include <fmt/core.h>

namespace nogpu {

std::string hostCpuIdentity() {
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  __get_cpuid(1, &a, &b, &c, &d);
  std::string identity = fmt::format("{:x} {:x} {:x}", a, c, d);  // b holds the core's own number
  for (const unsigned subleaf : {0U, 1U}) {
    __get_cpuid_count(7, subleaf, &a, &b, &c, &d);
    identity += fmt::format(" {:x} {:x} {:x} {:x}", a, b, c, d);
  }
  return identity;
}

bool hostRuns(const std::string& cpu) {
  __builtin_cpu_init();
  return cpu == hostCpuIdentity() || (cpu == "x86-64-v2" && __builtin_cpu_supports("x86-64-v2")) ||
         (cpu == "x86-64-v3" && __builtin_cpu_supports("x86-64-v3")) ||
         (cpu == "x86-64-v4" && __builtin_cpu_supports("x86-64-v4"));
}

}  // namespace nogpu
