// The table of v3 commands, their syntax, and those that only ask.
#include <algorithm>
#include <climits>

#include "machine/features.hpp"
#include "machine/settings.hpp"
#include "mps/daemon/listing.hpp"
#include "mps/daemon/request.hpp"

namespace nogpu::mps {
namespace {

// The modules, options and columns that came with R620.
const Listing::Row& newerNames() {
  static const Listing::Row kNames{"compute-policy",   "timeslice-pct", "shareable", "max-chunks",
                                   "contract timeout", "force-polling", "cgroup",    "cgroup-depth",
                                   "sm-partition",     "sm-partitions"};
  return kNames;
}

bool hasNewerNames() { return machine::driverHas(*machine::settings().driver, machine::Feature::MpsR620); }

void requireDriverHas(const std::string& name) {
  if (!hasNewerNames() && std::ranges::count(newerNames(), name) > 0)
    refuse("'{}' needs driver 620, not {}", name, machine::settings().driver->branch);
}

std::string print(const Request& request, const Listing& listing) {
  return (hasNewerNames() ? listing : listing.without(newerNames()))
      .print(ListFormat::parse(request.option("format").value_or("table")));
}

std::string serverIn(const Request& request) { return request.option("server").value_or(""); }

int pidIn(const Request& request) { return parseInteger("the pid", request.positional(0), 1, INT_MAX); }

std::string showServers(const Request& request) {
  return print(request, listServers(request.state, request.positional(0)));
}

std::string getServer(const Request& request) {
  request.state.server(request.positional(0));
  requireDriverHas(request.positional(1));
  return listServers(request.state, request.positional(0)).value(request.positional(1));
}

std::string showNamespaces(const Request& request) {
  Listing listing = listNamespaces(request.state, {serverIn(request), request.positional(0)});
  return print(request, hasNewerNames() ? listing : listing.without({"device"}));
}

std::string getNamespace(const Request& request) {
  const Route route{request.positionals.size() > 2 ? request.positional(1) : request.required("server"),
                    request.positional(0)};
  const Namespace& space = request.state.space(route);
  const std::string& field = request.positionals.back();
  requireDriverHas(field);
  if (field != "sm-partitions") return listNamespaces(request.state, route).value(field);
  std::string text;
  for (const auto& [gpu, partition] : space.partitionOn)
    text += fmt::format("{}:{}\n", uuidOf(gpu), partition);
  return text;
}

std::string showClients(const Request& request) {
  const Listing listing = listClients(request.state, request.isSet("all") ? "" : serverIn(request));
  return print(request, listing.select({"pid", "server", "device", "namespace", "command"}));
}

std::string getClient(const Request& request) {
  Listing listing = listClients(request.state, "", pidIn(request));
  std::ranges::replace(listing.columns, std::string("namespace"), std::string("maws-ns"));
  std::ranges::replace(listing.columns, std::string("command"), std::string("cmd"));
  return listing.value(request.positional(1));
}

std::string endClient(const Request& request) {
  terminateClient(request.state, request.caller, pidIn(request), request.name);
  return fmt::format("Client {} terminated\n", pidIn(request));
}

std::string showDevices(const Request& request) {
  return print(request, listDevices(request.state, serverIn(request)));
}

std::string showPartitions(const Request& request) {
  const auto device = request.option("device");
  const Listing listing =
      listPartitions(request.state, serverIn(request),
                     device ? std::optional(request.state.findGpu(*device)) : std::nullopt);
  return print(request, request.isSet("all")
                            ? listing
                            : listing.without({"shareable", "max-chunks", "contract timeout"}));
}

std::string describeFeatures(const Request& request) {
  Listing listing{{"feature", "state", "module", "covers"}};
  for (std::size_t index = 0; index < kFeatureNames.size(); ++index) {
    if (!request.positionals.empty() &&
        index != parseChoice("the feature", request.positional(0), kFeatureNames))
      continue;
    const std::string name(kFeatureNames[index]);
    const bool isOn = request.state.hasFeature(static_cast<State::Feature>(index));
    listing.rows.push_back({name, isOn ? "enabled (default)" : "disabled", name, ""});
  }
  return print(request, listing);
}

std::string describeMemoryAccounting(const Request& request) {
  Listing listing{{"setting", "value"}, {{"audit_log", fmt::to_string(request.state.auditsMemory)}}};
  if (hasNewerNames()) listing.rows.push_back({"force_polling", fmt::to_string(request.state.pollsMemory)});
  return print(request, listing);
}

std::string getComputePolicy(const Request& request) {
  const ComputePolicy& policy = request.state.policy;
  const Listing listing{{"timeslice", "timeslice-yield-level"},
                        {{std::string(ComputePolicy::kSliceNames[policy.slice]),
                          policy.yieldLevel ? std::to_string(*policy.yieldLevel) : "unset"}}};
  return listing.value(request.positional(0));
}

std::string showSlices(const Request& request) {
  return print(request, listSlices(request.state, serverIn(request)));
}

struct Verb {
  std::string_view module;
  std::string_view name;
  std::size_t leastPositionals;
  std::size_t mostPositionals;
  std::string_view usage;  // it also says which options are allowed
  std::string (*run)(const Request&);
};

#define LIMITS "[--pinned-memory-limit=SIZE] [--active-thread-percentage=N] [--client-priority=0|1]"
#define FORMAT "[--format=table|csv[,noheader]]"
// clang-format off
constexpr auto kVerbs = std::to_array<Verb>({
  {"server", "create", 0, 1, "[NAME] [--uid=N] [--allowed-devices=IDS] [--locality-domains=BOOL]", createServer},
  {"server", "delete", 1, 1, "NAME [--force]", deleteServer},
  {"server", "list", 0, 1, "[NAME] " FORMAT, showServers},
  {"server", "set", 1, 1, "NAME [--uid=N] [--locality-domains=BOOL] " LIMITS " [--timeslice-pct=N]", setServer},
  {"server", "get", 2, 2, "NAME FIELD", getServer},
  {"namespace", "create", 1, 2, "NAME --server=S", createNamespace},
  {"namespace", "delete", 1, 2, "NAME --server=S [--force]", deleteNamespace},
  {"namespace", "list", 0, 1, "[NAME] [--server=S] " FORMAT, showNamespaces},
  {"namespace", "set", 1, 2, "NAME --server=S " LIMITS " [--device=UUID --sm-partition=NAME|none] [--cgroup=PATH] [--cgroup-depth=N]", setNamespace},
  {"namespace", "get", 2, 3, "NAME SERVER|--server=S FIELD", getNamespace},
  {"client", "list", 0, 0, "[--server=S] [--all] " FORMAT, showClients},
  {"client", "get", 2, 2, "PID FIELD", getClient},
  {"client", "terminate", 1, 1, "PID", endClient},
  {"device", "list", 0, 0, "[--server=S] " FORMAT, showDevices},
  {"sm-partition", "create", 1, 1, "NAME --server=S --device=D --chunks=N [--include-remainder=BOOL] [--shareable=BOOL] [--max-chunks=N|unlimited]", createSmPartition},
  {"sm-partition", "delete", 1, 1, "NAME --server=S --device=D", deleteSmPartition},
  {"sm-partition", "list", 0, 0, "[--server=S] [--device=D] [--all] " FORMAT, showPartitions},
  {"feature", "enable", 1, 1, "memacct|context-share", switchFeature},
  {"feature", "disable", 1, 1, "memacct|context-share", switchFeature},
  {"feature", "describe", 0, 1, "[FEATURE] " FORMAT, describeFeatures},
  {"memacct", "set", 0, 0, "[--audit-log=BOOL] [--force-polling=BOOL]", setMemoryAccounting},
  {"memacct", "describe", 0, 0, FORMAT, describeMemoryAccounting},
  {"context-share", "set", 0, 0, "--default-socket=on|off", setContextShare},
  {"compute-policy", "set", 0, 0, "[--timeslice=default|short|medium|long] [--timeslice-yield-level=1|2]", setComputePolicy},
  {"compute-policy", "get", 1, 1, "timeslice|timeslice-yield-level", getComputePolicy},
  {"scheduler", "list", 0, 0, "[--server=S] " FORMAT, showSlices},
});
// clang-format on
#undef LIMITS
#undef FORMAT

// Of the commands that start with these words.
std::string usageOf(Words start) {
  std::string text;
  for (const Verb& verb : kVerbs) {
    if ((start.empty() || verb.module == start[0]) && (start.size() < 2 || verb.name == start[1]))
      text += fmt::format("{} {} {}\n", verb.module, verb.name, verb.usage);
  }
  return text;
}

void addOption(Request& request, const Verb& verb, std::string word) {
  if (word.starts_with("--")) word.erase(0, 2);
  const std::size_t equals = word.find('=');
  std::string key = word.substr(0, equals);
  std::ranges::replace(key, '_', '-');
  const bool isFlag = verb.usage.find("[--" + key + "]") != std::string_view::npos;
  if (!isFlag && verb.usage.find("--" + key + "=") == std::string_view::npos)
    refuse("unknown option '{}'; usage: {} {}", word.substr(0, equals), request.name, verb.usage);
  if (!isFlag && equals == std::string::npos) refuse("--{0} needs a value, as in --{0}=VALUE", key);
  requireDriverHas(key);
  if (!request.options.emplace(key, equals == std::string::npos ? "true" : word.substr(equals + 1)).second)
    refuse("--{} is given twice", key);
}

}  // namespace

std::string runCommandV3(State& state, const Peer& caller, Words words) {
  if (words.size() == 1 && words[0] == "quit") {
    State::requireUser(caller, state.uid, "quit", "daemon");
    state.quitsAt = Clock::now();
    return {};
  }
  const auto* verb = std::ranges::find_if(kVerbs, [&](const Verb& each) {
    return words.size() > 1 && each.module == words[0] && each.name == words[1];
  });
  if (words.size() <= 3 && (words.back() == "help" || words.back() == "--help")) {
    if (std::string usage = usageOf(words.first(words.size() - 1)); !usage.empty()) return usage;
  }
  if (verb == kVerbs.end()) {
    if (usageOf(words.first(1)).empty())
      refuse("unknown module '{}' in MPS v3; `help` lists the commands", words[0]);
    refuse("unknown verb '{}'; `{} help` lists them", words.size() > 1 ? words[1] : "", words[0]);
  }
  if (verb->module != "sm-partition") requireDriverHas(words[0]);
  Request request{state, caller, words[0] + ' ' + words[1]};
  for (const std::string& word : words.subspan(2)) {
    if (word.starts_with("--") || word.find('=') != std::string::npos) {
      addOption(request, *verb, word);
    } else {
      request.positionals.push_back(word);
    }
  }
  if (request.positionals.size() < verb->leastPositionals ||
      request.positionals.size() > verb->mostPositionals)
    refuse("wrong number of arguments; usage: {} {}", request.name, verb->usage);
  return verb->run(request);
}

}  // namespace nogpu::mps
