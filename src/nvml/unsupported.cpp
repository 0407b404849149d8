// Every function of nvml.h that no other file defines.
#include "nvml/unsupported.hpp"

extern "C" {
#define NOGPU_FUNCTION(name) \
  __attribute__((weak)) int name() { return nogpu::nvml::refuseUnsupported(#name); }
#include "exported_functions.inc"
}
