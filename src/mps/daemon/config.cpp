// A config file becomes v3 commands, so that both follow the same rules.
#include <algorithm>

#include "mps/daemon/commands.hpp"
#include "support/toml.hpp"

namespace nogpu::mps {
namespace {

using Command = std::vector<std::string>;
using Keys = std::initializer_list<std::string_view>;

class Config {
 public:
  Config(State& state, const std::string& name) : state_(state), name_(name) {}

  void apply(const toml::table& root) {
    checkKeys(root, {"schema_version", "compute_policy", "features", "servers"});
    if (const toml::node* version = root.get("schema_version");
        version != nullptr && version->value<std::string>() != "1.0")
      refuseAt(*version, "schema_version must be \"1.0\"");
    if (const toml::node* policy = root.get("compute_policy")) {
      checkKeys(asTable(*policy), {"timeslice", "timeslice_yield_level"});
      setEach({"compute-policy", "set"}, asTable(*policy), {"timeslice", "timeslice_yield_level"});
    }
    if (const toml::node* features = root.get("features")) applyFeatures(asTable(*features));
    if (const toml::node* servers = root.get("servers")) {
      for (const auto& [name, server] : asTable(*servers))
        applyServer(std::string(name.str()), asTable(server));
    }
  }

 private:
  [[noreturn]] void refuseAt(const toml::node& node, std::string_view reason) const {
    refuse("{}:{}: {}", name_, node.source().begin.line, reason);
  }

  const toml::table& asTable(const toml::node& node) const {
    if (!node.is_table()) refuseAt(node, "a table is needed here");
    return *node.as_table();
  }

  std::vector<const toml::table*> tablesAt(const toml::table& table, std::string_view key) const {
    const toml::node* list = table.get(key);
    if (list == nullptr) return {};
    if (!list->is_array())
      refuseAt(*list, fmt::format("{} must be an array of tables, written with [[ ]]", key));
    std::vector<const toml::table*> tables;
    for (const toml::node& item : *list->as_array()) tables.push_back(&asTable(item));
    return tables;
  }

  void checkKeys(const toml::table& table, Keys known) const {
    for (const auto& [key, value] : table) {
      if (std::ranges::count(known, key.str()) == 0)
        refuseAt(value, fmt::format("unknown key '{}'", key.str()));
    }
  }

  std::string textAt(const toml::table& table, std::string_view key) const {
    const toml::node* node = table.get(key);
    if (node == nullptr) refuseAt(table, fmt::format("the key '{}' is missing", key));
    if (node->is_boolean()) return fmt::to_string(node->as_boolean()->get());
    if (key == "locality_domains") refuseAt(*node, "locality_domains must be true or false, without quotes");
    if (node->is_integer()) return fmt::to_string(node->as_integer()->get());
    if (!node->is_string())
      refuseAt(*node, fmt::format("{} must be a string, a whole number or a boolean", key));
    return node->as_string()->get();
  }

  // A name that looked like an option would be taken for one.
  std::string checkName(const toml::node& node, std::string name) const {
    if (name.starts_with("--") || name.find('=') != std::string::npos)
      refuseAt(node, fmt::format("'{}' is not a name", name));
    return name;
  }

  void run(Command command, const toml::table& table, Keys options, const toml::node* blamed = nullptr) {
    for (const std::string_view key : options) {
      if (table.contains(key)) command.push_back(fmt::format("{}={}", key, textAt(table, key)));
    }
    // Without a further word, the name "help" would ask for help.
    if (command.size() == 3 && command.back() == "help") command.push_back(fmt::format("uid={}", state_.uid));
    try {
      runCommandV3(state_, {.uid = state_.uid}, command);
    } catch (const Error& error) {
      refuseAt(blamed != nullptr ? *blamed : table, error.what());
    }
  }

  void setEach(const Command& command, const toml::table& table, Keys keys) {
    for (const std::string_view key : keys) {
      if (table.contains(key)) run(command, table, {key}, table.get(key));
    }
  }

  void applyFeatures(const toml::table& features) {
    checkKeys(features, {"memacct", "context-share"});
    for (const auto& [key, node] : features) {
      const std::string name(key.str());
      const toml::table& feature = asTable(node);
      if (name == "memacct") {
        checkKeys(feature, {"enabled", "audit_log", "force_polling"});
      } else {
        checkKeys(feature, {"enabled", "default_socket"});
      }
      setEach({name, "set"}, feature, {"audit_log", "force_polling", "default_socket"});
      if (const toml::node* enabled = feature.get("enabled")) {
        if (!enabled->is_boolean()) refuseAt(*enabled, "enabled must be true or false");
        run({"feature", enabled->as_boolean()->get() ? "enable" : "disable", name}, feature, {});
      }
    }
  }

  void applyServer(const std::string& name, const toml::table& server) {
    checkKeys(server,
              {"uid", "allowed_devices", "locality_domains", "pinned_memory_limit",
               "active_thread_percentage", "client_priority", "timeslice_pct", "devices", "namespaces"});
    run({"server", "create", checkName(server, name)}, server,
        {"uid", "allowed_devices", "locality_domains"});
    setEach({"server", "set", name}, server,
            {"pinned_memory_limit", "active_thread_percentage", "client_priority", "timeslice_pct"});
    for (const toml::table* device : tablesAt(server, "devices")) {
      checkKeys(*device, {"uuid", "sm_partitions"});
      const std::string uuid = "device=" + textAt(*device, "uuid");
      run({"sm-partition", "list", uuid}, *device, {});  // to check it, even if it has no partitions
      for (const toml::table* partition : tablesAt(*device, "sm_partitions")) {
        checkKeys(*partition, {"name", "chunks", "include_remainder", "shareable", "max_chunks"});
        run({"sm-partition", "create", checkName(*partition, textAt(*partition, "name")), "server=" + name,
             uuid, "chunks=" + textAt(*partition, "chunks")},
            *partition, {"include_remainder", "shareable", "max_chunks"});
      }
    }
    if (const toml::node* spaces = server.get("namespaces")) {
      for (const auto& [key, space] : asTable(*spaces))
        applyNamespace(checkName(space, std::string(key.str())), name, asTable(space));
    }
  }

  void applyNamespace(const std::string& name, const std::string& server, const toml::table& space) {
    checkKeys(space, {"pinned_memory_limit", "active_thread_percentage", "client_priority", "cgroup",
                      "cgroup_depth", "devices"});
    if (name != kDefaultNamespace) run({"namespace", "create", name, server}, space, {});
    setEach({"namespace", "set", name, server}, space,
            {"pinned_memory_limit", "active_thread_percentage", "client_priority", "cgroup", "cgroup_depth"});
    for (const toml::table* device : tablesAt(space, "devices")) {
      checkKeys(*device, {"uuid", "sm_partition"});
      run({"namespace", "set", name, server, "device=" + textAt(*device, "uuid"),
           "sm_partition=" + textAt(*device, "sm_partition")},
          *device, {});
    }
  }

  State& state_;
  const std::string& name_;
};

}  // namespace

void applyConfig(State& state, std::string_view text, const std::string& name) {
  toml::table root;
  try {
    root = parseToml(text);
  } catch (const toml::parse_error& error) {
    refuse("{}:{}: {}", name, error.source().begin.line, error.description());
  }
  Config(state, name).apply(root);
}

}  // namespace nogpu::mps
