#include "toolchain/toolkit_view.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "machine/cache.hpp"
#include "machine/settings.hpp"
#include "machine/toolkit.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "toolchain/tools.hpp"

namespace nogpu::toolchain {
namespace {

namespace fs = std::filesystem;

constexpr std::array kWrappedTools{"nvcc",     "nvlink",     "ptxas", "fatbinary",
                                   "tileiras", "nvidia-smi", "ld",    "__nvcc_device_query"};
constexpr std::array kOtherLinkers{"ld.bfd", "ld.gold", "ld.lld", "ld.mold"};
// nogpu's builds of these stand in for any that the toolkit has.
constexpr std::array kOwnMathsLibraries{"libcublas.so.13", "libcublasLt.so.13", "libcusparse.so.12",
                                        "libnvjpeg.so.13", "libnccl.so.2"};
constexpr std::array kOtherOwnLibraries{"libcuda.so.1", "libcudart.so.13", "libnvidia-ml.so.1",
                                        "libnvrtc.so.13", "libnvJitLink.so.13"};

constexpr const char* kProfileFile = "libexec/nvcc.profile";
constexpr const char* kProfile =
    R"profile(TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(CICC_PATH):$(TOP)/bin:
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib/stubs" "-L$(TOP)/lib"
)profile"
#if __has_feature(address_sanitizer)
    "LD_PRELOAD =\n"  // NVIDIA's compiler crashes under the sanitizer that `make test-asan` preloads
#endif
    ;

// Names are relative to the view.
struct Contents {
  std::map<std::string, std::string> links;  // to their targets
  std::map<std::string, std::string> files;  // to their text
};

bool isThere(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

std::vector<std::string> namesIn(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator each(folder, error), end; !error && each != end; each.increment(error))
    names.push_back(each->path().filename());
  return names;
}

// "libcublas" for libcublas.so.13 and libcublas_static.a.
std::string stemOf(std::string_view library) {
  return std::string(library.substr(0, library.find_first_of("._")));
}

// For the links that do not pass through the ld wrapper.
std::string linkerScript(const fs::path& library) { return fmt::format("INPUT(\"{}\")\n", library.string()); }

void addOwnFiles(Contents& contents, const fs::path& view) {
  const std::string command = installRoot() / "bin/nogpu";
  const fs::path libraries = installRoot() / "lib";
  auto& links = contents.links;
  for (const std::string tool : kWrappedTools) links["bin/" + tool] = command;
  // A wrapper for a linker that is not installed would mislead builds that look for one. One that is there
  // stays, since a process with another PATH may be using it.
  const bool canAdd = !isThere(view / "bin") || access((view / "bin").c_str(), W_OK) == 0;
  for (const std::string linker : kOtherLinkers) {
    if (isThere(view / "bin" / linker) || (canAdd && findInPath(linker))) links["bin/" + linker] = command;
  }
  links["bin/nvidia-cuda-mps-control"] = installRoot() / "bin/nvidia-cuda-mps-control";
  links["libexec/__nvcc_device_query"] = command;
  contents.files[kProfileFile] = contents.files["bin/nvcc.profile"] = kProfile;

  links["lib64"] = "lib";
  const auto addPlainName = [&](const char* library) {
    links[fmt::format("{}/{}.so", kPlainNamesFolder, stemOf(library))] = libraries / library;
  };
  std::ranges::for_each(kOtherOwnLibraries, addPlainName);
  for (const char* library : kOwnMathsLibraries) {
    addPlainName(library);
    const std::string stem = "lib/" + stemOf(library);
    links[std::string("lib/") + library] = links[stem + ".so"] = libraries / library;
    contents.files[stem + "_static.a"] = linkerScript(view / (stem + ".so"));
  }
  links["lib/libcudart.so.13"] = libraries / "libcudart.so.13";
  links["lib/nogpu.tilelib"] = libraries / "nogpu.tilelib";
  links["lib/stubs/libcuda.so"] = libraries / "libcuda.so.1";
  links["lib/stubs/libnvidia-ml.so"] = libraries / "libnvidia-ml.so.1";
  // $ORIGIN does not follow a link to a library, so nogpu's libraries also look in $ORIGIN/nogpu.
  links["lib/nogpu"] = links["lib/stubs/nogpu"] = links[std::string(kPlainNamesFolder) + "/nogpu"] =
      libraries;
}

void addHeaders(Contents& contents, const fs::path& toolkit) {
  // PyPI's NCCL is in a folder of its own.
  const fs::path nccl = toolkit.parent_path() / "nccl/include";
  if (toolkit.filename() != "cu13" || !isThere(nccl)) {
    contents.links["include"] = toolkit / "include";
    return;
  }
  contents.links["include"] = "libexec/include";
  for (const fs::path& folder : {nccl, toolkit / "include"}) {
    for (const std::string& name : namesIn(folder)) contents.links["libexec/include/" + name] = folder / name;
  }
}

// What nogpu has put in the view stays.
void addToolkit(Contents& contents, const fs::path& view, const fs::path& toolkit) {
  auto& links = contents.links;
  links[std::string(machine::kToolkitLink)] = toolkit;
  addHeaders(contents, toolkit);
  // For -dlto, nvlink loads libnvvm from nvvm/lib64, a folder that the PyPI packages lack.
  if (isThere(toolkit / "nvvm/lib64")) {
    links["nvvm"] = toolkit / "nvvm";
  } else {
    links["nvvm"] = "libexec/nvvm";
    links["libexec/nvvm/bin"] = toolkit / "nvvm/bin";
    links["libexec/nvvm/libdevice"] = toolkit / "nvvm/libdevice";
    links["libexec/nvvm/lib64"] = "../../lib";
  }
  for (const std::string& tool : namesIn(toolkit / "bin")) {
    if (tool == "nvcc.profile") continue;
    links.try_emplace("libexec/" + tool, toolkit / "bin" / tool);
    links.try_emplace("bin/" + tool, toolkit / "bin" / tool);
  }

  const fs::path libraries = machine::librariesOf(toolkit);
  for (const std::string& name : namesIn(libraries)) {
    const std::string stem = stemOf(name);
    if (!name.starts_with("lib") || stem == "libcudart" ||
        std::ranges::count(kOwnMathsLibraries, stem, stemOf) != 0)
      continue;
    links["lib/" + name] = libraries / name;
    if (const fs::path plain = fs::path(name).stem(); plain.extension() == ".so")
      links.try_emplace("lib/" + plain.string(), libraries / name);
  }
  // Programs link against NVIDIA's runtime, so that they stay ordinary CUDA binaries, but load nogpu's.
  links["lib/libcudart.so"] = libraries / "libcudart.so.13";
  contents.files["lib/libcudart_static.a"] = linkerScript(view / "lib/libcudart.so");
}

// Builds that use the view may be running, so what is right stays and the rest is replaced in one step.
void update(const fs::path& view, const Contents& contents) {
  for (const auto& [name, target] : contents.links) {
    const fs::path link = view / name;
    std::error_code ignored;
    if (fs::read_symlink(link, ignored).native() == target) continue;
    fs::create_directories(link.parent_path());
    const TemporaryFolder staging(view);
    fs::create_symlink(target, staging.path() / "link");
    fs::rename(staging.path() / "link", link);
  }
  for (const auto& [name, text] : contents.files) {
    if (readFile(view / name) == text) continue;
    const TemporaryFolder staging(view);
    const fs::path file = staging.write("file", text);
    // Other users may share a build tree.
    fs::permissions(file, fs::perms::group_read | fs::perms::others_read, fs::perm_options::add);
    fs::rename(file, view / name);
  }
  for (const std::string folder : {"bin/", "lib/", "libexec/", "libexec/include/"}) {
    for (const std::string& name : namesIn(view / folder)) {
      std::error_code ignored;
      if (!contents.links.contains(folder + name) && fs::is_symlink(view / folder / name, ignored))
        fs::remove(view / folder / name, ignored);
    }
  }
}

// A build remembers its compiler's path, and may run it in any environment. So a wrapper keeps to its view.
std::optional<fs::path> viewOfThisWrapper() {
  const fs::path called = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  std::error_code error;
  fs::path view = fs::canonical(fs::absolute(called).parent_path() / "..", error);
  if (error || !isThere(view / kProfileFile)) return std::nullopt;
  return view;
}

fs::path prepareAt(fs::path view, const std::optional<fs::path>& toolkit) {
  Contents contents;
  addOwnFiles(contents, view);
  if (toolkit) addToolkit(contents, view, *toolkit);
  try {
    update(view, contents);
  } catch (const fs::filesystem_error& error) {
    fail(CUDA_ERROR_OPERATING_SYSTEM,
         "cannot make the links to the toolkit in {}: {}. Make that folder writable, or set NOGPU_CACHE_DIR",
         view.string(), error.code().message());
  }
  return view;
}

// Builds remember this path, so the cache neither trims nor clears its section.
fs::path prepareInCache(const fs::path& cache, const std::optional<fs::path>& toolkit) {
  // It goes into PATH, and nvcc passes it through a shell.
  if (const char* bad = std::strpbrk(cache.c_str(), ":\"$`\\\n")) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "nvcc cannot work from the cache folder {}, whose path has a '{}'. Set NOGPU_CACHE_DIR to another",
         cache.string(), *bad);
  }
  const std::string key = contentHash(installRoot().string() + '\0' + toolkit.value_or("").string());
  const fs::path section = fs::canonical(machine::Cache(cache).openSection("toolkits"));
  return prepareAt(section / key.substr(0, 16) / "cuda", toolkit);
}

fs::path prepareView() {
  if (auto view = viewOfThisWrapper()) return *view;
  const auto toolkit = machine::findToolkit();
  if (toolkit && toolkit == machine::configuredToolkit()) return prepareAt(installRoot() / "cuda", toolkit);
  const fs::path cache = machine::readSettings().cacheDirectory;
  const fs::path spare = machine::spareCacheFolder();
  // Few Makefiles quote CUDA_HOME.
  const auto hasSpace = [](const fs::path& path) { return path.native().find(' ') != std::string::npos; };
  try {
    return prepareInCache(hasSpace(cache) && !hasSpace(spare) ? spare : cache, toolkit);
  } catch (const Error&) {
    // A cache that cannot hold the view need not stop a run.
    return prepareInCache(spare, toolkit);
  }
}

}  // namespace

fs::path toolkitView() {
  static const fs::path view = prepareView();
  return view;
}

}  // namespace nogpu::toolchain
