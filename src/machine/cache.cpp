#include "machine/cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <vector>

#include "machine/settings.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"

namespace nogpu::machine {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTallyFile = "nogpu-cache-size";
// A program is started by its path some time after it is found, so a new or newly used one always stays.
constexpr std::time_t kSecondsThatProgramsStay = 60;

[[noreturn]] void failToWrite(const fs::path& folder, std::string_view cause) {
  fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write to {}: {}", folder.string(), cause);
}

bool canCreate(fs::path folder) {
  std::error_code ignored;
  while (folder.has_relative_path() && !fs::exists(folder, ignored)) folder = folder.parent_path();
  return fs::is_directory(folder, ignored) && access(folder.c_str(), W_OK | X_OK) == 0;
}

// Others may add and remove files meanwhile.
CacheUsage usageOf(const fs::path& path) {
  std::error_code error;
  if (const std::uint64_t bytes = fs::file_size(path, error); !error) return {1, bytes};
  CacheUsage usage;
  for (fs::recursive_directory_iterator each(path, error), end; !error && each != end;
       each.increment(error)) {
    std::error_code notAFile;
    const std::uint64_t bytes = each->file_size(notAFile);
    if (!notAFile) usage = {usage.files + 1, usage.bytes + bytes};
  }
  return usage;
}

// At least the bytes that the cache holds, so that a store need not count them. Locked while this lives.
class Tally {
 public:
  explicit Tally(const fs::path& folder)
      : file_(open((folder / kTallyFile).c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) {
    while (file_ >= 0 && flock(file_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  ~Tally() {
    if (file_ < 0) return;
    flock(file_, LOCK_UN);  // a forked child may have the descriptor too
    close(file_);
  }
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;

  std::optional<std::uint64_t> read() const {
    Stored stored{};
    const bool isSound = pread(file_, &stored, sizeof stored, 0) == sizeof stored && stored[0] == ~stored[1];
    return isSound ? std::optional(stored[0]) : std::nullopt;
  }
  bool write(std::uint64_t bytes) const {
    const Stored stored{bytes, ~bytes};
    return pwrite(file_, &stored, sizeof stored, 0) == sizeof stored;
  }

 private:
  using Stored = std::array<std::uint64_t, 2>;
  int file_;
};

}  // namespace

fs::path chooseCacheFolder() {
  if (const fs::path chosen = environmentVariable("NOGPU_CACHE_DIR"); !chosen.empty())
    return absolute(chosen);
  if (const fs::path xdg = environmentVariable("XDG_CACHE_HOME");
      !xdg.empty() && canCreate(absolute(xdg) / "nogpu"))
    return absolute(xdg) / "nogpu";
  std::error_code ignored;
  const fs::path home = environmentVariable("HOME");
  const fs::path usual = home / ".cache" / "nogpu";
  return fs::is_directory(home, ignored) && canCreate(usual) ? usual : spareCacheFolder();
}

fs::path spareCacheFolder() {
  std::error_code error;
  const fs::path temporary = fs::temp_directory_path(error);
  return (error ? "/tmp" : temporary) / fmt::format("nogpu-cache-{}", geteuid());
}

std::string sealEntry(std::string_view key, std::string_view contents) {
  return contentHash(contentHash(contents).append(key)).append(contents);
}

std::optional<std::string_view> unsealEntry(std::string_view key, std::string_view stored) {
  const std::string_view contents = stored.substr(std::min(stored.size(), contentHash("").size()));
  return stored.starts_with(contentHash(contentHash(contents).append(key))) ? std::optional(contents)
                                                                            : std::nullopt;
}

Cache::Cache() : folder_(settings().cacheDirectory) {}

Cache::Cache(fs::path folder) : folder_(std::move(folder)) {}

// The cache holds code that will run. Whoever owns the folder above a section could put another in its place.
bool Cache::isPrivate(std::string_view section) const {
  struct stat above{};
  struct stat status{};
  return stat(folder_.c_str(), &above) == 0 && (above.st_uid == geteuid() || above.st_uid == 0) &&
         lstat((folder_ / section).c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

fs::path Cache::openSection(std::string_view section) const {
  fs::path path = folder_ / section;
  if (isPrivate(section)) return path;
  std::error_code error;
  if (fs::create_directories(folder_, error)) chmod(folder_.c_str(), S_IRWXU);
  if (error) failToWrite(folder_, error.message());
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) failToWrite(folder_, std::strerror(errno));
  struct stat status{};
  if (lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid())
    chmod(path.c_str(), S_IRWXU);
  if (!isPrivate(section)) failToWrite(path, "it is not a folder that only this user controls");
  return path;
}

std::optional<std::string> Cache::find(std::string_view section, const std::string& key) const {
  const fs::path path = folder_ / section / key;
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
      !isPrivate(section))
    return std::nullopt;
  const std::string stored = readFile(path).value_or("");
  const auto contents = unsealEntry(key, stored);
  if (!contents) return std::nullopt;
  utimensat(AT_FDCWD, (folder_ / section / *fs::path(key).begin()).c_str(), nullptr, 0);
  return std::string(*contents);
}

void Cache::store(std::string_view section, const std::string& key, std::string_view contents) const {
  const std::string stored = sealEntry(key, contents);
  const fs::path place = makeRoom(section, stored.size());
  if (!writeFileAtomically(place / key, stored)) failToWrite(place, std::strerror(errno));
}

// The bytes are counted before they are written, so what a killed writer leaves is counted too.
fs::path Cache::makeRoom(std::string_view section, std::uint64_t bytes) const {
  fs::path place = openSection(section);
  const std::uint64_t limit = settings().cacheBytes;
  const Tally tally(folder_);
  std::optional<std::uint64_t> held = tally.read();
  // A fifth is freed at once, so that few stores pay for a count.
  if (!held || *held + bytes > limit) held = trim(limit - std::min(limit, bytes + (held ? limit / 5 : 0)));
  if (!tally.write(*held + bytes)) unlink((folder_ / kTallyFile).c_str());
  return place;
}

std::uint64_t Cache::trim(std::uint64_t mostBytes) const {
  struct Entry {
    std::pair<std::time_t, long> used;
    std::uint64_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::uint64_t total = 0;
  for (const char* section : kCacheSections) {
    if (!isPrivate(section)) continue;
    std::error_code error;
    for (fs::directory_iterator each(folder_ / section, error), end; !error && each != end;
         each.increment(error)) {
      struct stat status{};
      if (lstat(each->path().c_str(), &status) != 0) continue;
      const std::uint64_t bytes = usageOf(each->path()).bytes;
      total += bytes;
      if (S_ISDIR(status.st_mode) && std::time(nullptr) - status.st_mtime < kSecondsThatProgramsStay)
        continue;
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, bytes, each->path()});
    }
  }
  std::ranges::sort(entries, {}, &Entry::used);
  for (const Entry& entry : entries) {
    if (total <= mostBytes) break;
    std::error_code error;
    fs::remove_all(entry.path, error);
    if (!error) total -= entry.bytes;
  }
  return total;
}

CacheUsage Cache::usage(std::string_view section) const { return usageOf(folder_ / section); }

void Cache::clear() const {
  for (const char* section : kCacheSections) fs::remove_all(folder_ / section);
  fs::remove(folder_ / kTallyFile);
}

}  // namespace nogpu::machine
