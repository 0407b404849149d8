#include "check/call_site.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <span>
#include <sstream>
#include <unordered_map>
#include <utility>

#include "support/files.hpp"
#include "support/process.hpp"
#include "support/source_paths.hpp"

namespace nogpu::check {
namespace {

bool isInNogpu(void* address) {
  static auto* const known = new std::unordered_map<void*, bool>;
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  if (const auto found = known->find(address); found != known->end()) return found->second;
  lock.unlock();  // dladdr takes the loader's lock, under which a library's constructor may call CUDA
  Dl_info library{};
  std::error_code ignored;
  const bool isOwn =
      dladdr(address, &library) != 0 &&
      std::filesystem::canonical(library.dli_fname, ignored).parent_path() == installRoot() / "lib";
  lock.lock();
  return (*known)[address] = isOwn;
}

struct Frame {
  std::string function;
  std::string place;
};

// Innermost first, through what was inlined. binutils comes with the host compiler that nvcc needs.
std::vector<Frame> framesAt(void* returnAddress) {
  Dl_info library{};
  link_map* map = nullptr;
  if (dladdr1(returnAddress, &library, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) == 0) return {};
  if (std::string_view(map->l_name).find("/libc.so") != std::string_view::npos) return {};
  std::vector<Frame> frames;
  try {
    const TemporaryFolder work;
    const std::string file =
        *map->l_name != '\0' ? map->l_name : std::filesystem::read_symlink("/proc/self/exe").string();
    const std::uintptr_t call = reinterpret_cast<std::uintptr_t>(returnAddress) - map->l_addr - 1;
    if (runAndWait({"addr2line", "-fiC", "-e", file, fmt::format("{:#x}", call)}, work.path() / "lines") != 0)
      return {};
    std::istringstream lines(readFile(work.path() / "lines").value_or(""));
    for (Frame frame; std::getline(lines, frame.function) && std::getline(lines, frame.place);)
      frames.push_back({frame.function, frame.place.substr(0, frame.place.find(" (discriminator"))});
  } catch (const std::exception&) {
    return {};
  }
  return frames;
}

// For a launch, nvcc puts a stub and a function of the kernel's name between the program and the runtime.
std::string findPlace(std::span<void* const> callers) {
  bool isKernelsOwn = false;
  std::string fallback;
  for (void* caller : callers) {
    if (caller == nullptr) break;
    for (const Frame& frame : framesAt(caller)) {
      const bool isStub = frame.function.find("__device_stub_") != std::string::npos;
      if (std::exchange(isKernelsOwn, isStub) || isStub) continue;
      const bool hasLine = !frame.place.ends_with(":?") && !frame.place.ends_with(":0");
      if (hasLine && !isLibraryHeader(frame.place)) return frame.place;
      const bool isWrapper = frame.function.find("cuda") != std::string::npos || frame.function == "??";
      if (fallback.empty() && !isWrapper) fallback = hasLine ? frame.place : frame.function;
    }
  }
  return fallback;
}

}  // namespace

CallSite CallSite::here() {
  std::array<void*, 32> stack{};
  auto* const end = stack.begin() + backtrace(stack.data(), stack.size());
  // A sanitizer that wraps backtrace() adds a frame of its own.
  auto* const own = std::find_if(stack.begin(), end, isInNogpu);
  auto* const caller = std::find_if_not(own, end, isInNogpu);
  CallSite site;
  if (caller == own) return site;
  site.entry_ = caller[-1];
  std::copy_n(caller, std::min<std::size_t>(end - caller, site.callers_.size()), site.callers_.begin());
  return site;
}

std::string CallSite::function() const {
  Dl_info symbol{};
  if (entry_ == nullptr || dladdr(entry_, &symbol) == 0 || symbol.dli_sname == nullptr) return "";
  const std::string name = symbol.dli_sname;
  return name.starts_with("_") ? "" : name.substr(0, std::min(name.find("_v2"), name.find("_pt")));
}

std::string CallSite::place() const {
  static auto* const known = new std::map<decltype(callers_), std::string>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const auto [entry, isNew] = known->try_emplace(callers_);
  if (isNew) entry->second = findPlace(callers_);
  return entry->second;
}

}  // namespace nogpu::check
