// libnvJitLink.so.13: NVIDIA's linker does the link and reports its errors. Its cubin then carries the PTX of
// every input.
#define NVJITLINK_NO_INLINE
#include <nvJitLink.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "image/cubin.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "toolchain/arguments.hpp"
#include "toolchain/jit/forwarding.hpp"
#include "toolchain/jit/lto_to_ptx.hpp"

using namespace nogpu;
using namespace nogpu::toolchain;

namespace {

struct Input {
  std::string name;
  std::string bytes;
};

struct Link {
  std::vector<std::string> options;
  std::vector<Input> inputs;
  std::string cubin;  // with its source, once it has been asked for
};

// As with NVIDIA's library, one thread at a time uses a link.
class Links {
 public:
  void add(nvJitLinkHandle handle, Link link) {
    const std::scoped_lock lock(mutex_);
    links_.insert_or_assign(handle, std::move(link));
  }
  void remove(nvJitLinkHandle handle) {
    const std::scoped_lock lock(mutex_);
    links_.erase(handle);
  }
  Link* find(nvJitLinkHandle handle) {
    const std::scoped_lock lock(mutex_);
    const auto found = links_.find(handle);
    return found == links_.end() ? nullptr : &found->second;
  }

 private:
  std::mutex mutex_;
  std::map<nvJitLinkHandle, Link> links_;
};

Links& links() {
  static auto* const all = new Links;
  return *all;
}

image::CubinSource sourceOf(const Link& link, std::string_view cubin) {
  const auto architectures = optionValues(link.options, {"-arch"});
  const machine::Target target = machine::parseTarget(architectures.empty() ? "" : architectures.back())
                                     .value_or(image::cubinTarget(cubin));
  const bool optimises = std::ranges::count(link.options, "-lto") > 0;
  image::LinkCode code;
  for (const Input& input : link.inputs) {
    try {
      image::LinkCode part = image::readLinkInput(input.bytes, target, optimises);
      std::ranges::move(part.ptx, std::back_inserter(code.ptx));
      std::ranges::move(part.ltoIr, std::back_inserter(code.ltoIr));
    } catch (const Error& error) {
      fail(error.code(), "input '{}': {}", input.name, error.what());
    }
  }
  if (!code.ltoIr.empty()) code.ptx.push_back(compileLtoIr(code, target, link.options));
  return {std::move(code.ptx), target};
}

nvJitLinkResult prepareCubin(nvJitLinkHandle handle, Link& link) {
  if (!link.cubin.empty()) return NVJITLINK_SUCCESS;
  std::size_t size = 0;
  nvJitLinkResult result = WRAPPED(nvJitLinkGetLinkedCubinSize)(handle, &size);
  if (result != NVJITLINK_SUCCESS || size == 0) return result;
  std::string cubin(size, '\0');
  result = WRAPPED(nvJitLinkGetLinkedCubin)(handle, cubin.data());
  if (result != NVJITLINK_SUCCESS) return result;
  try {
    cubin = image::attachSource(cubin, sourceOf(link, cubin));
  } catch (const Error& error) {
    // The cubin is still good for a real GPU, and loading it here is what fails.
    logLineOnce(fmt::format("a cubin from nvJitLink will not load on nogpu: {}", error.what()));
  }
  link.cubin = std::move(cubin);
  return NVJITLINK_SUCCESS;
}

void noteInput(nvJitLinkHandle handle, nvJitLinkInputType type, Input input) {
  Link* link = links().find(handle);
  if (link != nullptr && type != NVJITLINK_INPUT_INDEX) link->inputs.push_back(std::move(input));
}

}  // namespace

nvJitLinkResult nvJitLinkCreate(nvJitLinkHandle* handle, std::uint32_t count, const char** options) {
  return guarded([&] {
    const nvJitLinkResult result = WRAPPED(nvJitLinkCreate)(handle, count, options);
    if (result == NVJITLINK_SUCCESS) links().add(*handle, {.options = {options, options + count}});
    return result;
  });
}

nvJitLinkResult nvJitLinkDestroy(nvJitLinkHandle* handle) {
  return guarded([&] {
    if (handle != nullptr) links().remove(*handle);
    return WRAPPED(nvJitLinkDestroy)(handle);
  });
}

nvJitLinkResult nvJitLinkAddData(nvJitLinkHandle handle, nvJitLinkInputType type, const void* data,
                                 std::size_t size, const char* name) {
  return guarded([&] {
    const nvJitLinkResult result = WRAPPED(nvJitLinkAddData)(handle, type, data, size, name);
    if (result == NVJITLINK_SUCCESS) {
      noteInput(handle, type, {name != nullptr ? name : "", {static_cast<const char*>(data), size}});
    }
    return result;
  });
}

nvJitLinkResult nvJitLinkAddFile(nvJitLinkHandle handle, nvJitLinkInputType type, const char* path) {
  return guarded([&] {
    const nvJitLinkResult result = WRAPPED(nvJitLinkAddFile)(handle, type, path);
    if (result == NVJITLINK_SUCCESS) noteInput(handle, type, {path, readFile(path).value_or("")});
    return result;
  });
}

nvJitLinkResult nvJitLinkGetLinkedCubinSize(nvJitLinkHandle handle, std::size_t* size) {
  return guarded([&] {
    Link* link = links().find(handle);
    if (link == nullptr || size == nullptr) return WRAPPED(nvJitLinkGetLinkedCubinSize)(handle, size);
    const nvJitLinkResult result = prepareCubin(handle, *link);
    if (result == NVJITLINK_SUCCESS) *size = link->cubin.size();
    return result;
  });
}

nvJitLinkResult nvJitLinkGetLinkedCubin(nvJitLinkHandle handle, void* cubin) {
  return guarded([&] {
    Link* link = links().find(handle);
    if (link == nullptr || cubin == nullptr) return WRAPPED(nvJitLinkGetLinkedCubin)(handle, cubin);
    const nvJitLinkResult result = prepareCubin(handle, *link);
    if (result == NVJITLINK_SUCCESS) link->cubin.copy(static_cast<char*>(cubin), link->cubin.size());
    return result;
  });
}
