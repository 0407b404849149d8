#include "toolchain/jit/lto_to_ptx.hpp"

#define NVJITLINK_NO_INLINE
#include <nvJitLink.h>
#include <nvrtc.h>

#include <algorithm>
#include <memory>
#include <set>
#include <sstream>

#include "image/bytes.hpp"
#include "machine/toolkit.hpp"
#include "support/error.hpp"
#include "toolchain/jit/forwarding.hpp"

namespace nogpu::toolchain {
namespace {

using Names = std::set<std::string>;

constexpr std::string_view kKeeper = "nogpuKeptFunctions";

std::string linkToPtx(const std::vector<std::string>& inputs, const std::vector<std::string>& options) {
  std::vector<const char*> words{"-ptx"};
  for (const std::string& option : options) words.push_back(option.c_str());
  nvJitLinkHandle link = nullptr;
  const std::unique_ptr<nvJitLinkHandle, decltype(&nvJitLinkDestroy)> owner(&link, WRAPPED(nvJitLinkDestroy));
  const auto check = [&](nvJitLinkResult result) {
    if (result == NVJITLINK_SUCCESS) return;
    std::size_t size = 0;
    WRAPPED(nvJitLinkGetErrorLogSize)(link, &size);
    std::string errors(size + 1, '\0');
    WRAPPED(nvJitLinkGetErrorLog)(link, errors.data());
    fail(CUDA_ERROR_NO_BINARY_FOR_GPU, "nvJitLink makes no PTX from the LTO-IR (error {}): {}",
         static_cast<int>(result), errors.c_str());
  };
  check(WRAPPED(nvJitLinkCreate)(&link, words.size(), words.data()));
  for (const std::string& input : inputs) {
    const auto type =
        image::inputKind(input) == image::InputKind::Fatbin ? NVJITLINK_INPUT_FATBIN : NVJITLINK_INPUT_LTOIR;
    check(WRAPPED(nvJitLinkAddData)(link, type, input.data(), input.size(), "LTO-IR"));
  }
  check(WRAPPED(nvJitLinkComplete)(link));
  std::size_t size = 0;
  check(WRAPPED(nvJitLinkGetLinkedPtxSize)(link, &size));
  std::string ptx(size, '\0');
  check(WRAPPED(nvJitLinkGetLinkedPtx)(link, ptx.data()));
  return std::string(image::beforeNull(ptx));
}

// The name in `.func (RESULT) NAME(` or `.func NAME(`, where `text` starts after `.func`.
std::string functionName(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const auto skipTo = [&](std::size_t position) { text.remove_prefix(std::min(position, text.size())); };
  skipTo(text.find_first_not_of(kSpace));
  if (text.starts_with('(')) skipTo(text.find_first_not_of(kSpace, text.find(')') + 1));
  return std::string(text.substr(0, text.find_first_of(" \t\r\n(;")));
}

Names undefinedFunctions(std::string_view ptx) {
  constexpr std::string_view kExtern = ".extern";
  constexpr std::string_view kFunction = ".func";
  Names names;
  for (std::size_t at = ptx.find(kExtern); at != std::string_view::npos; at = ptx.find(kExtern, at + 1)) {
    const std::size_t next = std::min(ptx.find_first_not_of(" \t\r\n", at + kExtern.size()), ptx.size());
    if (ptx.substr(next).starts_with(kFunction))
      names.insert(functionName(ptx.substr(next + kFunction.size())));
  }
  return names;
}

bool isSuppliedByDriver(const std::string& name) {
  return name == "vprintf" || name == "malloc" || name == "free" || name == "__assertfail" ||
         name.starts_with("cuda") || name.starts_with("__cuda");
}

// LTO-IR that takes the functions' addresses. The NVRTC beside nvJitLink writes a version that it can read.
std::string compileKeeper(const Names& functions, machine::Target target) {
  std::string source;
  std::string addresses;
  for (const std::string& name : functions) {
    source += fmt::format("extern \"C\" __device__ void {}();\n", name);
    addresses += name + ',';
  }
  source += fmt::format("__device__ void (*{}[])() = {{{}}};\n", kKeeper, addresses);

  const std::filesystem::path beside = wrapped().path().parent_path() / "libnvrtc.so.13";
  const NvidiaLibrary nvrtc(exists(beside) ? beside : machine::toolkitLibrary("libnvrtc.so.13"));
  const auto check = [](nvrtcResult result) {
    if (result == NVRTC_SUCCESS) return;
    fail(CUDA_ERROR_NO_BINARY_FOR_GPU, "cannot keep the LTO-IR functions that PTX calls (NVRTC error {})",
         static_cast<int>(result));
  };
  nvrtcProgram program = nullptr;
  check(
      NVIDIA_FUNCTION(nvrtc, nvrtcCreateProgram)(&program, source.c_str(), "keeper.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, NVIDIA_FUNCTION(nvrtc, nvrtcDestroyProgram));
  const std::string architecture = "-arch=" + targetName(target);
  const std::vector<const char*> options{architecture.c_str(), "-dlto", "-rdc=true"};
  check(
      NVIDIA_FUNCTION(nvrtc, nvrtcCompileProgram)(program, static_cast<int>(options.size()), options.data()));
  std::size_t size = 0;
  check(NVIDIA_FUNCTION(nvrtc, nvrtcGetLTOIRSize)(program, &size));
  std::string ltoIr(size, '\0');
  check(NVIDIA_FUNCTION(nvrtc, nvrtcGetLTOIR)(program, ltoIr.data()));
  return ltoIr;
}

// Gives the kept functions back the linkage that the optimiser took, and drops the keeper.
std::string publish(const std::string& ptx, const Names& functions) {
  constexpr std::string_view kFunction = ".func";
  std::string result;
  std::istringstream lines(ptx);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(kKeeper) != std::string::npos) continue;
    if (line.starts_with(kFunction) && functions.contains(functionName(line.substr(kFunction.size())))) {
      result += ".visible ";
    }
    result += line + '\n';
  }
  return result;
}

}  // namespace

// nvJitLink writes PTX only if every input is LTO-IR, so it cannot see what the other inputs call, and would
// remove those functions as unused.
std::string compileLtoIr(const image::LinkCode& code, machine::Target target,
                         std::vector<std::string> options) {
  std::erase(options, "-r");
  Names wanted;
  for (const std::string& ptx : code.ptx) wanted.merge(undefinedFunctions(ptx));
  std::erase_if(wanted, isSuppliedByDriver);
  while (!wanted.empty()) {
    std::vector<std::string> inputs = code.ltoIr;
    inputs.push_back(compileKeeper(wanted, target));
    const std::string ptx = linkToPtx(inputs, options);
    // The keeper's declarations of functions that are defined elsewhere have the wrong parameters.
    const Names elsewhere = undefinedFunctions(ptx);
    if (std::erase_if(wanted, [&](const std::string& name) { return elsewhere.contains(name); }) == 0) {
      return publish(ptx, wanted);
    }
  }
  return linkToPtx(code.ltoIr, options);
}

}  // namespace nogpu::toolchain
