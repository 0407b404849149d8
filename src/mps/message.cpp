#include "mps/message.hpp"

#include <charconv>
#include <cstdint>

#include "support/error.hpp"

namespace nogpu::mps {
namespace {

constexpr CUresult kMalformed = CUDA_ERROR_MPS_RPC_FAILURE;

bool needsEscape(unsigned char byte) { return byte <= ' ' || byte == '%' || byte == 0x7f; }

}  // namespace

const std::string& Message::text(std::size_t index) const {
  if (index >= words.size()) fail(kMalformed, "malformed message: it has only {} words", words.size());
  return words[index];
}

template <typename Number>
Number Message::number(std::size_t index) const {
  const std::string& word = text(index);
  Number value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc() || end != word.data() + word.size())
    fail(kMalformed, "malformed message: word {} is not a number in range", index + 1);
  return value;
}

template int Message::number(std::size_t) const;
template std::int64_t Message::number(std::size_t) const;
template std::uint64_t Message::number(std::size_t) const;
template double Message::number(std::size_t) const;

std::string Message::encode() const {
  std::string line;
  for (const std::string& word : words) {
    if (&word != words.data()) line += ' ';
    for (const unsigned char byte : word) {
      if (needsEscape(byte)) {
        line += fmt::format("%{:02x}", byte);
      } else {
        line += static_cast<char>(byte);
      }
    }
  }
  return line + '\n';
}

std::optional<Message> takeMessage(std::string_view& buffer) {
  const std::size_t end = buffer.substr(0, kMostMessageBytes).find('\n');
  if (end == std::string_view::npos) {
    if (buffer.size() < kMostMessageBytes) return std::nullopt;
    fail(kMalformed, "the message is too long: it may have {} bytes", kMostMessageBytes);
  }
  Message message{{""}};
  for (std::size_t at = 0; at < end; ++at) {
    auto byte = static_cast<unsigned char>(buffer[at]);
    if (byte == ' ') {
      message.words.emplace_back();
      continue;
    }
    if (needsEscape(byte)) {
      const char* digits = buffer.data() + at + 1;
      if (byte != '%' || end - at < 3 || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2)
        fail(kMalformed, "malformed message: byte {} is a control character or a bad escape", at + 1);
      at += 2;
    }
    message.words.back() += static_cast<char>(byte);
  }
  buffer.remove_prefix(end + 1);
  return message;
}

}  // namespace nogpu::mps
