#include "codegen/llvm/lower/site_facts.hpp"

namespace nogpu::codegen::lower {
namespace {

using abi::SiteRole;
using abi::Strength;

Strength scopeOf(const ptx::Spelling& spelling, Strength byDefault) {
  if (spelling.has("cta")) return Strength::Block;
  if (spelling.has("cluster")) return Strength::Cluster;
  if (spelling.has("gpu") || spelling.has("gl")) return Strength::Gpu;
  return spelling.has("sys") ? Strength::System : byDefault;
}

SiteRole mbarrierRole(const ptx::Spelling& spelling) {
  if (spelling.has("init")) return SiteRole::MbarrierInit;
  if (spelling.has("inval")) return SiteRole::MbarrierInvalidate;
  const bool tests = !spelling.oneOf({"test_wait", "try_wait", "check_layout"}).empty();
  return tests ? SiteRole::MbarrierTest : SiteRole::MbarrierChange;
}

}  // namespace

abi::SiteFacts factsOf(const ptx::Spelling& spelling) {
  const std::string_view opcode = spelling.opcode;
  const bool relaxed = spelling.has("relaxed");
  bool acquires = spelling.has("acquire") || spelling.has("acq_rel");
  bool releases = spelling.has("release") || spelling.has("acq_rel");
  abi::SiteFacts facts{};
  if (opcode == "fence" || opcode == "membar") {
    facts.strength = scopeOf(spelling, Strength::System);
    facts.alias = spelling.has("alias");
    if (!acquires && !releases && !spelling.has("proxy")) acquires = releases = true;
  } else if (opcode == "bar" || opcode == "barrier") {
    facts.aligned = opcode == "bar" || spelling.has("aligned");
    acquires = releases = !relaxed;
  } else if (opcode == "mbarrier") {
    // Libraries arrive at another block's mbarrier with the default scope, and the hardware honours that.
    facts.strength = Strength::Cluster;
    facts.role = mbarrierRole(spelling);
    acquires = !relaxed && facts.role == SiteRole::MbarrierTest;
    releases = !relaxed && (spelling.has("arrive") || spelling.has("arrive_drop"));
  } else if (opcode == "cp" && spelling.has("mbarrier")) {
    facts.strength = Strength::Cluster;
    facts.role = SiteRole::MbarrierChange;
  } else if (opcode == "atom" || opcode == "red") {
    facts.strength = scopeOf(spelling, Strength::Gpu);
  } else if (spelling.has("volatile")) {
    facts.strength = Strength::Volatile;
  } else if (relaxed || acquires || releases || spelling.has("red")) {
    facts.strength = scopeOf(spelling, Strength::System);
  }
  if (opcode == "multimem") {
    facts.alias = 1;
    if (spelling.has("reduce")) facts.strength = Strength::System;
  }
  if (opcode == "fabric") {
    facts.strength = Strength::System;
    facts.alias = 1;
    // Whoever has seen the counter may read the data.
    releases = spelling.has("counted::bytes");
  }
  facts.acquires = acquires;
  facts.releases = releases;
  return facts;
}

}  // namespace nogpu::codegen::lower
