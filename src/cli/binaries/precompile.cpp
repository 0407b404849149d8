#include "cli/binaries/precompile.hpp"

#include <algorithm>

#include "cli/output.hpp"
#include "codegen/precompiled.hpp"
#include "codegen/tile_program.hpp"
#include "image/tile_bytecode.hpp"
#include "machine/profiles.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "toolchain/arguments.hpp"
#include "toolchain/tools.hpp"

namespace nogpu::cli {
namespace {

namespace fs = std::filesystem;
using Kind = image::FatbinEntry::Kind;

// Returns what it printed.
std::string runTool(const Command& command, const TemporaryFolder& folder) {
  const fs::path log = folder.path() / "log";
  const Progress progress("running " + fs::path(command[0]).filename().string());
  const int status = runAndWait(command, log);
  std::string said = readFile(log).value_or("");
  if (status != EXIT_SUCCESS)
    fail(CUDA_ERROR_INVALID_PTX, "{} failed with status {}:\n{}", fs::path(command[0]).filename().string(),
         status, said);
  return said;
}

fs::path findTileAssembler() {
  if (fs::path own = toolchain::realTool("tileiras"); fs::exists(own)) return own;
  if (auto other = toolchain::findInPath("tileiras")) return *other;
  fail(CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
       "Tile bytecode needs NVIDIA's tileiras, which is neither in the toolkit nor in PATH. The PyPI package "
       "nvidia-cuda-tileiras has it");
}

Command tileCommand(std::string_view bytecode, const TemporaryFolder& folder) {
  const fs::path assembler = findTileAssembler();
  const std::string version = versionText(image::tileVersion(bytecode));
  const auto known = toolchain::split(runTool({assembler, "--list-versions"}, folder), '\n');
  if (std::ranges::count(known, version) == 0) {
    fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
         "its Tile bytecode is of version {}, and {} reads only {}. Install a newer tileiras", version,
         assembler.string(), listOf(known));
  }
  if (image::usesTilePreview(bytecode))
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "its Tile bytecode uses preview features, so only its own build can link it with its libraries");
  // It assembles through CUDA_HOME's libnvvm and ptxas, which must be NVIDIA's and not nogpu's wrapper.
  const char* home = std::getenv("CUDA_HOME");
  if (assembler == toolchain::realTool("tileiras") || home == nullptr || home == toolchain::toolkitView())
    setenv("CUDA_HOME", fs::canonical(toolchain::realTool("ptxas")).parent_path().parent_path().c_str(), 1);
  return {assembler};
}

// The file being pruned supplies these, so only options that tune code are passed on: others could name
// files.
Command ptxCommand(const image::FatbinEntry& source, bool isRelocatable) {
  Command command{toolchain::realTool("ptxas")};
  if (isRelocatable) command.emplace_back("--compile-only");
  const Command given = toolchain::splitResponseFile(source.assemblerOptions);
  for (const char* name : {"-maxrregcount", "--maxrregcount", "--fmad", "-fmad", "--opt-level", "-O",
                           "--def-load-cache", "-dlcm", "--def-store-cache", "-dscm"}) {
    Command options{"ptxas"};
    options.insert(options.end(), given.begin(), given.end());
    for (const std::string& value : toolchain::optionValues(options, {name}))
      command.insert(command.end(), {name, value});
  }
  for (const char* flag :
       {"-O0", "-O1", "-O2", "-O3", "-g", "--device-debug", "--generate-line-info", "-lineinfo",
        "--dont-merge-basicblocks", "--return-at-end", "--extensible-whole-program"}) {
    if (std::ranges::count(given, flag) != 0) command.emplace_back(flag);
  }
  return command;
}

}  // namespace

std::string assemble(const image::FatbinEntry& source, machine::Target target, bool isRelocatable) {
  const TemporaryFolder folder;
  const std::string contents = source.contents();
  const bool isTile = source.kind == Kind::Tile;
  if (isTile) target.kind = machine::Target::Kind::Plain;
  const fs::path cubin = folder.path() / "code.cubin";
  const fs::path fatbin = folder.path() / "code.fatbin";
  Command assembler = isTile ? tileCommand(contents, folder) : ptxCommand(source, isRelocatable);
  assembler.insert(assembler.end(),
                   {"--gpu-name=" + targetName(target),
                    folder.write(isTile ? "code.tilebc" : "code.ptx", contents), "-o", cubin});
  runTool(assembler, folder);
  Command packer{
      toolchain::realTool("fatbinary"), "-64", "--create=" + fatbin.string(),
      fmt::format("--image3=kind=elf,sm={},file={}", targetName(target).substr(3), cubin.string())};
  if (isRelocatable) packer.emplace_back("--device-c");
  runTool(packer, folder);
  return readFile(fatbin).value_or("");
}

std::string compileForHost(const image::FatbinEntry& source) {
  const Progress progress("compiling " + targetName(source.target) + " code for this processor");
  // Most GPUs share their code.
  std::map<std::string, std::shared_ptr<const ptx::Program>> programs;
  for (const machine::GpuProfile& gpu : machine::gpuProfiles()) {
    if (!ptxRunsOn(source.target, gpu.sm)) continue;
    const auto program =
        source.kind == Kind::Tile
            ? codegen::makeTileProgram(source.contents(), gpu.sm, true)
            : std::make_shared<ptx::Program>(std::vector{source.contents()}, gpu.reservedSharedBytesPerBlock);
    programs.emplace(program->hash(), program);
  }
  std::vector<const ptx::Program*> distinct;
  distinct.reserve(programs.size());
  for (const auto& [hash, program] : programs) distinct.push_back(program.get());
  return codegen::precompile(distinct);
}

}  // namespace nogpu::cli
