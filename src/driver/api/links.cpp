// The driver's linker. Its result is a cubin with no machine code that carries the PTX of every input.
#include <algorithm>
#include <array>

#include "driver/context.hpp"
#include "driver/loading.hpp"
#include "image/choice.hpp"
#include "image/cubin.hpp"
#include "image/link_inputs.hpp"
#include "ptx/syntax.hpp"
#include "support/files.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

machine::Target targetOf(JitOptions options) {
  const unsigned chosen = optionNumber(options, CU_JIT_TARGET);
  if (chosen == 0) return {state().gpu.sm};
  machine::Target target{static_cast<int>(chosen % CU_COMPUTE_ACCELERATED_TARGET_BASE)};
  if ((chosen & CU_COMPUTE_ACCELERATED_TARGET_BASE) != 0) target.kind = machine::Target::Kind::Exact;
  if ((chosen & CU_COMPUTE_FAMILY_TARGET_BASE) != 0) target.kind = machine::Target::Kind::Family;
  return target;
}

void requireKind(CUjitInputType type, std::string_view bytes) {
  using image::InputKind;
  // In the order of CUjitInputType.
  constexpr std::array<std::pair<InputKind, const char*>, CU_JIT_INPUT_NVVM> kTypes{
      {{InputKind::Cubin, "a cubin"},
       {InputKind::Ptx, "PTX"},
       {InputKind::Fatbin, "a fatbin"},
       {InputKind::HostObject, "a host object"},
       {InputKind::HostArchive, "an archive"}}};
  if (type == CU_JIT_INPUT_NVVM) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "the driver's linker takes no LTO-IR; link it with nvJitLink");
  }
  const auto [kind, noun] = kTypes.at(type);
  if (image::inputKind(bytes) != kind) {
    fail(kind == InputKind::Ptx ? CUDA_ERROR_INVALID_PTX : CUDA_ERROR_INVALID_IMAGE,
         "an input of the linker is not {}, which its type says", noun);
  }
}

class Link {
 public:
  explicit Link(JitOptions options)
      : names_(options.names, options.names + options.count),
        given_(options.values, options.values + options.count),
        outputs_(options.values),
        source_{.target = targetOf(options)} {
    limitRegisters(options);
  }

  void add(CUjitInputType type, std::string_view bytes, const std::string& name, JitOptions options) {
    require(type < CU_JIT_NUM_INPUT_TYPES);
    checkOptions(options);
    for (unsigned i = 0; i < options.count; ++i) require(!isForWholeLink(options.names[i]));
    step([&] {
      requireKind(type, bytes);
      auto code = image::readLinkInput(bytes, source_.target, false);
      for (const std::string& text : code.ptx) {
        if (type == CU_JIT_INPUT_PTX) image::requireKnownVersion(text, *state().settings.driver);
        ptx::parseModule(text, name);
      }
      std::ranges::move(code.ptx, std::back_inserter(source_.ptx));
      limitRegisters(options);
    });
  }

  std::string& complete() {
    step([&] {
      const ptx::Program linked(source_.ptx, state().gpu.reservedSharedBytesPerBlock);
      cubins_.push_back(image::attachSource(image::emptyCubin(source_.target), source_));
    });
    return cubins_.back();
  }

 private:
  static bool isForWholeLink(CUjit_option option) {
    return option == CU_JIT_WALL_TIME || option == CU_JIT_INFO_LOG_BUFFER ||
           option == CU_JIT_ERROR_LOG_BUFFER || option == CU_JIT_TARGET_FROM_CUCONTEXT ||
           option == CU_JIT_TARGET;
  }

  void limitRegisters(JitOptions options) {
    constexpr unsigned kMostRegisters = 255;
    if (const unsigned most = optionNumber(options, CU_JIT_MAX_REGISTERS); most != 0) {
      source_.registerLimit = static_cast<int>(std::min(most, kMostRegisters));
    }
  }

  // The errors and the time accumulate over the steps of a link.
  template <typename Work>
  void step(const Work& work) {
    const std::scoped_lock lock(mutex_);
    const auto start = std::chrono::steady_clock::now() - spent_;
    try {
      work();
    } catch (const Error& error) {
      errors_ += fmt::format("{}{}", errors_.empty() ? "" : "\n", error.what());
      report(start);
      throw;
    }
    report(start);
  }

  void report(std::chrono::steady_clock::time_point start) {
    spent_ = std::chrono::steady_clock::now() - start;
    // Each report replaces a log's capacity with its length, so it starts from the values as they were given.
    std::vector<void*> values = given_;
    writeOutputs({static_cast<unsigned>(names_.size()), names_.data(), values.data()}, start, errors_);
    for (std::size_t i = 0; i < values.size(); ++i) {
      // The program must keep its array only if it asked for outputs.
      if (values[i] != given_[i]) outputs_[i] = values[i];
    }
  }

  const std::vector<CUjit_option> names_;
  const std::vector<void*> given_;
  void** const outputs_;
  std::mutex mutex_;
  image::CubinSource source_;
  std::string errors_;
  std::chrono::steady_clock::duration spent_{};
  std::deque<std::string> cubins_;  // each lasts as long as the link
};

HandleTable<CUlinkState, Link>& links() {
  static auto* const table = new HandleTable<CUlinkState, Link>;
  return *table;
}

}  // namespace

CUresult cuLinkCreate_v2(unsigned count, CUjit_option* options, void** values, CUlinkState* link) {
  return entry([&] {
    resolveContext();
    require(link != nullptr);
    checkOptions({count, options, values});
    *link = links().add(std::make_shared<Link>(JitOptions{count, options, values}));
  });
}

CUresult cuLinkAddData_v2(CUlinkState handle, CUjitInputType type, void* data, std::size_t size,
                          const char* name, unsigned count, CUjit_option* options, void** values) {
  return entry([&] {
    const auto link = links().get(handle);
    require(data != nullptr && size > 0);
    link->add(type, {static_cast<const char*>(data), size}, name != nullptr ? name : "PTX",
              {count, options, values});
  });
}

CUresult cuLinkAddFile_v2(CUlinkState handle, CUjitInputType type, const char* path, unsigned count,
                          CUjit_option* options, void** values) {
  return entry([&] {
    const auto link = links().get(handle);
    const auto contents = readFile(&deref(path));
    if (!contents) fail(CUDA_ERROR_FILE_NOT_FOUND, "cannot read the linker's input '{}'", path);
    link->add(type, *contents, path, {count, options, values});
  });
}

CUresult cuLinkComplete(CUlinkState handle, void** cubin, std::size_t* size) {
  return entry([&] {
    const auto link = links().get(handle);
    require(cubin != nullptr);
    std::string& linked = link->complete();
    *cubin = linked.data();
    setIfAsked(size, linked.size());
  });
}

CUresult cuLinkDestroy(CUlinkState handle) {
  return entry([&] { links().remove(handle); });
}

CUresult cuLinkCreate(unsigned count, CUjit_option* options, void** values, CUlinkState* link) {
  return cuLinkCreate_v2(count, options, values, link);
}

CUresult cuLinkAddData(CUlinkState link, CUjitInputType type, void* data, std::size_t size, const char* name,
                       unsigned count, CUjit_option* options, void** values) {
  return cuLinkAddData_v2(link, type, data, size, name, count, options, values);
}

CUresult cuLinkAddFile(CUlinkState link, CUjitInputType type, const char* path, unsigned count,
                       CUjit_option* options, void** values) {
  return cuLinkAddFile_v2(link, type, path, count, options, values);
}
