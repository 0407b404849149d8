#include <algorithm>

#include "cli/commands.hpp"
#include "cli/doctor/findings.hpp"
#include "cli/evidence/comparison.hpp"
#include "cli/records/record_file.hpp"
#include "machine/machine_file.hpp"
#include "machine/windows.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace nogpu::cli {
namespace {

using machine::Feature;
using machine::FeatureRule;

constexpr int kInsufficientDriver = 35;  // only the runtime has this code

struct Target : Platform {
  bool isWindows = false;
  std::optional<machine::DriverMode> mode;

  bool hasGpu() const { return gpuCount > 0; }
};

Target chooseTarget(const toolchain::Variables& chosen, bool isReal) {
  if (isReal && !chosen.empty())
    fail(CUDA_ERROR_INVALID_VALUE, "--real asks this machine's own driver, so it takes no setting such as {}",
         chosen[0].first);
  if (isReal) return {probePlatform()};
  toolchain::setVariables(chosen);
  Target target{platformOf(machine::readSettings())};
  const std::string os = machine::setting("NOGPU_OS", "linux");
  if (os != "linux" && os != "windows")
    fail(CUDA_ERROR_INVALID_VALUE, "unknown OS '{}' (NOGPU_OS); choose one of: linux, windows", os);
  target.isWindows = os == "windows";
  const std::string mode = machine::setting("NOGPU_DRIVER_MODE");
  if (mode.empty()) return target;
  const auto ids = machine::driverModeIds();
  const auto found = std::ranges::find(ids, mode);
  if (found == ids.end())
    fail(CUDA_ERROR_INVALID_VALUE, "unknown driver mode '{}' (NOGPU_DRIVER_MODE); choose one of: {}", mode,
         listOf(ids));
  if (!target.isWindows) fail(CUDA_ERROR_INVALID_VALUE, "only Windows has driver modes; add --os windows");
  target.mode = static_cast<machine::DriverMode>(found - ids.begin());
  return target;
}

std::string driverRemedy(int firstCuda) {
  return fmt::format("Install driver R{} or later", machine::firstDriverWith(firstCuda).branch);
}

std::string upperCase(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::toupper(c));
  return result;
}

Finding judgeDriverMode(const Target& target) {
  const auto ids = machine::driverModeIds();
  std::vector<std::string> modes;
  for (std::size_t index = 0; index < ids.size(); ++index) {
    if (hasDriverMode(target.gpu, static_cast<machine::DriverMode>(index)) == true)
      modes.push_back(upperCase(ids[index]));
  }
  const std::string remedy =
      modes.empty() ? "See the driver's release notes" : fmt::format("Use {}", fmt::join(modes, " or "));
  if (!target.mode)
    return {Verdict::Unknown, "under Windows it depends on the driver mode",
            remedy + ", and name it with --driver-mode"};
  const std::string mode = upperCase(ids[static_cast<std::size_t>(*target.mode)]);
  const auto has = hasDriverMode(target.gpu, *target.mode);
  if (!has)
    return {Verdict::Unknown, fmt::format("nogpu has no source on {} mode for the {}", mode, target.gpu.name),
            remedy};
  if (*has) return {Verdict::Yes, fmt::format("the {} has {} mode", target.gpu.name, mode)};
  return {Verdict::No, fmt::format("the {} has no {} mode", target.gpu.name, mode), remedy};
}

Finding judgeDriver(const Target& target) {
  const machine::DriverProfile& oldest = machine::driverProfiles().front();
  const machine::DriverProfile& driver = target.driver;
  if (target.probed && !target.probed->failure.empty())
    return {Verdict::No, target.probed->failure,
            driverRemedy(oldest.cudaVersion) + " and check it with nvidia-smi, or use `nogpu run`",
            target.probed->status};
  if (driver.cudaVersion < oldest.cudaVersion) {
    return {Verdict::No,
            fmt::format("the driver is of CUDA {}, and programs of CUDA 13 need one of 13",
                        cudaVersionText(driver.cudaVersion)),
            driverRemedy(oldest.cudaVersion), kInsufficientDriver};
  }
  if (const int least = std::ranges::min(machine::gpuProfiles(), {}, &machine::GpuProfile::sm).sm;
      target.gpu.sm < least)
    return {
        Verdict::No,
        fmt::format("the {} is sm_{}, and CUDA 13 starts at sm_{}", target.gpu.name, target.gpu.sm, least),
        "Stay with CUDA 12", CUDA_ERROR_NO_BINARY_FOR_GPU};
  if (!driverKnows(driver, target.gpu))
    return {Verdict::No, fmt::format("driver R{} does not know the {}", driver.branch, target.gpu.name),
            driverRemedy(firstCudaFor(target.gpu)), CUDA_ERROR_NO_DEVICE};
  return {Verdict::Yes, fmt::format("driver R{} (CUDA {}) knows the {}{}", driver.branch,
                                    cudaVersionText(driver.cudaVersion), target.gpu.name,
                                    driver.cudaVersion < CUDA_VERSION
                                        ? ", and runs 13.5 builds under minor-version compatibility"
                                        : "")};
}

Answer judgePlatform(const Target& target) {
  Answer answer{{judgeDriver(target)}};
  if (target.isWindows) answer.findings.push_back(judgeDriverMode(target));
  answer.notes.push_back(
      fmt::format("The toolkit has not bundled a driver since CUDA {}, so install one separately",
                  target.isWindows ? "13.1" : "13.4"));
  if (target.probed && target.probed->isNogpu)
    answer.notes.emplace_back("The driver in the library path is nogpu's own, not NVIDIA's");
  return answer;
}

// Empty if the links allow it.
std::optional<std::string> whyLinksLack(Feature feature, const Target& target) {
  if (feature != Feature::Multicast && feature != Feature::PeerAccess) return std::nullopt;
  const bool isMulticast = feature == Feature::Multicast;
  if (!target.probed)
    return whyLacking(isMulticast ? machine::LinkFeature::Multicast : machine::LinkFeature::PeerAccess,
                      target.gpu, target.link);
  if (isMulticast ? target.probed->hasMulticast : target.probed->hasPeerAccess) return std::nullopt;
  return isMulticast ? "the driver reports no multicast, which needs NVSwitch"
                     : "the driver reports no peer access from GPU 0 to GPU 1";
}

Finding judgeFeature(const FeatureRule& rule, const Target& target) {
  const auto lacks = [&](std::string_view why, std::string remedy) {
    return Finding{Verdict::No, fmt::format("{}: {}", rule.name, why), std::move(remedy), CUDA_SUCCESS,
                   std::string(rule.id)};
  };
  if (const auto why = whyNotOnWindows(rule.feature); target.isWindows && !why.empty())
    return lacks(why, "Use Linux");
  const bool isOneArchitecture = rule.feature == Feature::OversizedSharedMemory;
  if (target.gpu.sm < rule.firstSm || (isOneArchitecture && target.gpu.sm != rule.firstSm)) {
    return lacks(fmt::format("it needs sm_{}{}, and the {} is sm_{}", rule.firstSm,
                             isOneArchitecture ? "" : " or later", target.gpu.name, target.gpu.sm),
                 rule.feature == Feature::DependentLaunch
                     ? "Choose a newer GPU; on this one the kernels run one after the other"
                     : "Choose a GPU that has it");
  }
  if (!driverHas(target.driver, rule.feature))
    return lacks(fmt::format("it came with CUDA {}, after driver R{}", cudaVersionText(rule.firstCuda),
                             target.driver.branch),
                 driverRemedy(rule.firstCuda));
  if (const auto why = whyLinksLack(rule.feature, target))
    return lacks(*why, rule.feature == Feature::Multicast
                           ? "Use GPUs that an NVSwitch joins"
                           : "Use GPUs that have peer access, or copy through the host");
  Finding finding{.verdict = Verdict::Yes,
                  .reason = fmt::format("{}: this machine has it", rule.name),
                  .feature = std::string(rule.id)};
  if (rule.feature == Feature::MpsV3 || rule.feature == Feature::MpsR620) {
    finding.reason += ", but v3 is opt-in";
    finding.remedy = "Start the daemon with -p 3, or set CUDA_MPS_PROTOCOL_VERSION=3";
  }
  return finding;
}

std::map<Feature, std::string> namedFeatures(const std::vector<std::string>& ids) {
  const auto rules = machine::featureRules();
  std::map<Feature, std::string> features;
  for (const std::string& id : ids) {
    const auto rule = std::ranges::find(rules, normalized(id), &FeatureRule::id);
    if (rule == rules.end())
      fail(CUDA_ERROR_INVALID_VALUE, "unknown feature '{}'; choose from: {}", id,
           listOf(rules, &FeatureRule::id));
    features[rule->feature];
  }
  return features;
}

void judgeUses(const Examination& file, const Target& target, bool areNamed, Answer& answer) {
  for (const auto& [call, firstCuda] : file.laterCalls) {
    const std::string reason = fmt::format("it calls {}, from CUDA {}", call, cudaVersionText(firstCuda));
    if (firstCuda <= target.driver.cudaVersion) {
      answer.findings.push_back({Verdict::Yes, reason});
    } else {
      answer.findings.push_back({Verdict::No, reason,
                                 driverRemedy(firstCuda) + ", or check the driver's version before the call",
                                 CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER});
    }
  }
  if (file.mayCaptureBatches &&
      std::ranges::count(answer.findings, ruleOf(Feature::BatchCopyInGraph).id, &Finding::feature) == 0) {
    Finding& finding = answer.findings.emplace_back(judgeFeature(ruleOf(Feature::BatchCopyInGraph), target));
    finding.reason += " (it captures streams and copies batches, perhaps together)";
    if (finding.verdict == Verdict::No) finding.verdict = Verdict::Unknown;
  }
  if (!file.blindSpots.empty() && !areNamed) {
    answer.findings.push_back({Verdict::Unknown, fmt::format("{}", fmt::join(file.blindSpots, "; ")),
                               "Name the features that it needs with --feature"});
  } else if (answer.findings.empty()) {
    answer.findings.push_back(
        {Verdict::Yes, "its calls and its device code show no feature that this machine lacks"});
  }
}

Answer judgeFeatures(std::map<Feature, std::string> features, const std::optional<Examination>& file,
                     const Target& target) {
  if (!target.hasGpu())
    return {{{Verdict::Unknown, "there is no GPU to ask about", "Mend the platform first"}}};
  Answer answer;
  const bool areNamed = !features.empty();
  if (file) features.insert(file->features.begin(), file->features.end());
  for (const auto& [feature, evidence] : features) {
    answer.findings.push_back(judgeFeature(ruleOf(feature), target));
    if (!evidence.empty()) answer.findings.back().reason += fmt::format(" ({})", evidence);
  }
  if (file) judgeUses(*file, target, areNamed, answer);
  if (!answer.findings.empty()) return answer;
  answer.findings.push_back({Verdict::Unknown, "no feature was named", "Give a FILE or --feature"});
  std::map<bool, std::vector<std::string_view>> ids;
  for (const FeatureRule& rule : machine::featureRules())
    ids[judgeFeature(rule, target).verdict == Verdict::Yes].push_back(rule.id);
  for (const auto& [has, list] : ids)
    answer.notes.push_back(fmt::format("It {}: {}", has ? "has" : "lacks", listOf(list)));
  if (judgeFeature(ruleOf(Feature::MpsV3), target).verdict == Verdict::Yes)
    answer.notes.emplace_back("MPS v3 is opt-in: the daemon speaks v2 unless it is started with -p 3");
  return answer;
}

Finding judgeGain(const std::vector<Json>& records, const Target& target) {
  constexpr const char* kRemedy =
      "Run the old and the new with `nogpu run --real --record`, and give both to --records";
  if (records.empty()) return {Verdict::Unknown, "only records from a real GPU can say", kRemedy};
  if (!std::ranges::all_of(records, isFromGpu))
    return {Verdict::Unknown, "a record has nogpu's CPU times, which say nothing about a GPU", kRemedy};
  const Json& machine = records[1]["machine"];
  if (machine["target"] != fmt::format("sm_{}", target.gpu.sm) ||
      machine["cuda_version"] != target.driver.cudaVersion)
    return {
        Verdict::Unknown,
        fmt::format("the second record is from {}, which is not this target", describeMachine(records[1])),
        "Choose that GPU and driver, or record on this target"};
  const Comparison comparison = compareRecords(records[0], records[1]);
  if (comparison.performance == Change::Unknown) return {Verdict::Unknown, comparison.basis, kRemedy};
  std::vector<std::string> figures;
  for (const Measure& measure : comparison.measures) {
    if (measure.decides)
      figures.push_back(fmt::format("{} went from {} to {}", measure.name, measure.text(measure.before),
                                    measure.text(measure.after)));
  }
  const bool isFaster = std::ranges::any_of(comparison.measures, [](const Measure& each) {
    return each.decides && each.unit == Measure::Unit::Seconds && each.change == Change::Improved;
  });
  if (comparison.performance != Change::Improved || !isFaster)
    return {Verdict::No, fmt::format("{}", fmt::join(figures, "; ")), "See `nogpu compare` for what changed"};
  if (comparison.behaviour == Change::Regressed)
    return {Verdict::Unknown, "it is faster, but its outputs, errors or paths regressed",
            "See `nogpu compare` for what changed"};
  return {Verdict::Yes, fmt::format("{}", fmt::join(figures, "; "))};
}

const char* nameOf(Verdict verdict) {
  return std::array{"yes", "unknown", "no"}.at(static_cast<std::size_t>(verdict));
}

Verdict verdictOf(const Answer& answer) {
  return std::ranges::max(answer.findings, {}, &Finding::verdict).verdict;
}

Json jsonOf(const char* question, const Answer& answer) {
  Json json{{"question", question},
            {"verdict", nameOf(verdictOf(answer))},
            {"findings", Json::array()},
            {"notes", answer.notes}};
  for (const Finding& finding : answer.findings) {
    json["findings"].push_back({{"verdict", nameOf(finding.verdict)},
                                {"reason", finding.reason},
                                {"remedy", finding.remedy},
                                {"error", finding.error != 0 ? Json(finding.error) : Json()},
                                {"feature", finding.feature.empty() ? Json() : Json(finding.feature)}});
  }
  return json;
}

void print(const char* question, const Answer& answer) {
  fmt::print("\n{} {}\n", question, upperCase(nameOf(verdictOf(answer))));
  for (const Finding& finding : answer.findings) {
    fmt::print("  {:<9}{}{}\n", nameOf(finding.verdict), printable(finding.reason),
               finding.error != 0 ? fmt::format(" (error {})", finding.error) : "");
    if (!finding.remedy.empty()) fmt::print("  {:<9}{}\n", "  remedy", printable(finding.remedy));
  }
  for (const std::string& note : answer.notes) fmt::print("  {:<9}{}\n", "note", printable(note));
}

Json jsonOf(const Target& target) {
  return {{"real", target.probed != nullptr},
          {"gpu", target.gpu.id},
          {"sm", target.gpu.sm},
          {"gpus", target.gpuCount},
          {"link", target.probed ? Json() : Json(profileOf(target.link).id)},
          {"driver", target.driver.branch},
          {"cuda_version", target.driver.cudaVersion},
          {"os", target.isWindows ? "windows" : "linux"},
          {"driver_mode",
           target.mode ? Json(machine::driverModeIds()[static_cast<std::size_t>(*target.mode)]) : Json()}};
}

std::string describe(const Target& target) {
  if (!target.hasGpu()) return "this machine";
  return fmt::format("{}{} x {} (sm_{}), {}driver R{}, {}", target.probed ? "this machine, " : "",
                     target.gpuCount, target.gpu.id, target.gpu.sm,
                     target.probed ? "" : std::string(profileOf(target.link).id) + ", ", target.driver.branch,
                     target.isWindows ? "Windows" : "Linux");
}

}  // namespace

int doctor(const toolchain::Variables& chosen, const DoctorOptions& options) {
  const Target target = chooseTarget(chosen, options.real);
  auto features = namedFeatures(options.features);
  std::vector<Json> records(options.records.size());
  std::ranges::transform(options.records, records.begin(), readRecord);
  const auto file = !options.file.empty() ? std::optional(examine(options.file, target)) : std::nullopt;

  const Answer platform = judgePlatform(target);
  Answer loading = file ? file->loading : Answer{{{Verdict::Unknown, "no program was named", "Give a FILE"}}};
  if (const Finding& driver = platform.findings[0]; file && driver.verdict == Verdict::No)
    loading = {
        {{Verdict::No, "nothing loads on a platform that is not supported", driver.remedy, driver.error}}};
  const std::array<std::tuple<const char*, const char*, Answer>, 4> answers{{
      {"platform", "Is the platform supported?", platform},
      {"load", "Will the program load?", loading},
      {"features", "Are the features available?", judgeFeatures(std::move(features), file, target)},
      {"gain", "Does the workload gain?", {{judgeGain(records, target)}}},
  }};
  const std::vector<std::string> advisories = file ? file->advisories : std::vector<std::string>();

  if (options.json) {
    Json json{{"format", "nogpu-diagnosis"}, {"version", 1}, {"target", jsonOf(target)}};
    for (const auto& [id, question, answer] : answers) json[id] = jsonOf(question, answer);
    json["advisories"] = advisories;
    printJson(json);
  } else {
    fmt::print("CUDA {} on {}\n", cudaVersionText(CUDA_VERSION), printable(describe(target)));
    for (const auto& [id, question, answer] : answers) print(question, answer);
    if (!advisories.empty()) fmt::print("\n");
    for (const std::string& advisory : advisories)
      fmt::print("Advisory, not a verdict: {}\n", printable(advisory));
  }
  return std::ranges::any_of(
             answers, [](const auto& each) { return verdictOf(std::get<Answer>(each)) == Verdict::No; })
             ? EXIT_FAILURE
             : EXIT_SUCCESS;
}

}  // namespace nogpu::cli
