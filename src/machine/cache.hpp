#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

// What nogpu keeps between runs. Any process may add or remove entries at any time, or die while it does.
namespace nogpu::machine {

// The cache may be a folder that holds other things, so only these are counted, trimmed and cleared.
inline constexpr std::array kCacheSections{"kernels", "programs", "resources"};

// NOGPU_CACHE_DIR, or else the first of the usual places that can be written. Nothing is created.
std::filesystem::path chooseCacheFolder();
// For a user whose usual places cannot be written.
std::filesystem::path spareCacheFolder();

// An entry's stored form. The checksum covers the key, so an entry is damaged under any other name.
std::string sealEntry(std::string_view key, std::string_view contents);
std::optional<std::string_view> unsealEntry(std::string_view key, std::string_view stored);

struct CacheUsage {
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
};

// A key is a path inside a section. Its first part names what is kept or dropped as a whole.
class Cache {
 public:
  // The one that settings() names.
  Cache();
  explicit Cache(std::filesystem::path folder);

  // Empty if the entry is missing or damaged, or if another user could have written it.
  std::optional<std::string> find(std::string_view section, const std::string& key) const;
  // These throw Error, which names the folder and the cause.
  void store(std::string_view section, const std::string& key, std::string_view contents) const;
  // Gives the section's folder, which only this user can open.
  std::filesystem::path openSection(std::string_view section) const;
  // The same, once `bytes` more fit within the size limit.
  std::filesystem::path makeRoom(std::string_view section, std::uint64_t bytes) const;

  const std::filesystem::path& folder() const { return folder_; }
  CacheUsage usage(std::string_view section) const;
  void clear() const;

 private:
  bool isPrivate(std::string_view section) const;
  // Drops the least recently used entries, and gives the bytes that are left.
  std::uint64_t trim(std::uint64_t mostBytes) const;

  std::filesystem::path folder_;
};

}  // namespace nogpu::machine
