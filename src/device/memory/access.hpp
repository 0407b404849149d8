#pragma once

#include <bitset>

namespace nogpu::device {

// Stands for the host where a device's number is asked for.
inline constexpr int kHost = -1;

// Who may touch memory whose access the program sets itself.
class AccessList {
 public:
  void allow(int who, bool reading, bool writing) {
    readers_[who - kHost] = reading;
    writers_[who - kHost] = writing;
  }
  bool reads(int who) const { return readers_[who - kHost]; }
  bool writes(int who) const { return writers_[who - kHost]; }
  bool operator==(const AccessList&) const = default;
  int count() const { return static_cast<int>(readers_.count()); }

 private:
  std::bitset<128> readers_;
  std::bitset<128> writers_;
};

}  // namespace nogpu::device
