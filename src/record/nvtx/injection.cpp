// The library that NVTX loads, through NVTX_INJECTION64_PATH, to put a program's ranges and marks in the
// trace.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <codecvt>
#include <locale>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "record/journal.hpp"
#include "support/per_thread.hpp"

namespace nogpu::record {
namespace {

struct OpenRange {
  std::string name;
  std::int64_t start = now();
};

struct Shared {
  std::mutex mutex;
  std::set<std::string> texts;  // a handle of a string or a domain points to one
  std::map<nvtxRangeId_t, OpenRange> ranges;
  nvtxRangeId_t lastRange = 0;
};

Shared& shared() {
  static auto* const instance = new Shared;
  return *instance;
}

std::string textOf(const char* text) { return text != nullptr ? text : ""; }

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
std::string textOf(const wchar_t* text) {
  return text != nullptr ? std::wstring_convert<std::codecvt_utf8<wchar_t>>("?").to_bytes(text) : "";
}
#pragma GCC diagnostic pop

std::string textOfHandle(const void* handle) {
  return handle != nullptr ? *static_cast<const std::string*>(handle) : "";
}

std::string textOf(const nvtxEventAttributes_t* event) {
  if (event == nullptr) return "";
  if (event->messageType == NVTX_MESSAGE_TYPE_ASCII) return textOf(event->message.ascii);
  if (event->messageType == NVTX_MESSAGE_TYPE_UNICODE) return textOf(event->message.unicode);
  return event->messageType == NVTX_MESSAGE_TYPE_REGISTERED ? textOfHandle(event->message.registered) : "";
}

template <typename Message>
std::string nameOf(const void* domain, Message message) {
  return domain != nullptr ? textOfHandle(domain) + ": " + textOf(message) : textOf(message);
}

void noteRange(const OpenRange& range) {
  note({.kind = EventKind::Range, .name = range.name, .start = range.start, .end = now()});
}

std::vector<OpenRange>& stackOf(const void* domain) {
  return perThread<std::map<const void*, std::vector<OpenRange>>>()[domain];
}

template <typename Message>
void mark(const void* domain, Message message) noexcept {
  note({.kind = EventKind::Mark, .name = nameOf(domain, message), .start = now()});
}

template <typename Message>
int push(const void* domain, Message message) noexcept {
  stackOf(domain).push_back({nameOf(domain, message)});
  return static_cast<int>(stackOf(domain).size()) - 1;
}

int pop(const void* domain) noexcept {
  std::vector<OpenRange>& stack = stackOf(domain);
  if (stack.empty()) return -1;
  noteRange(stack.back());
  stack.pop_back();
  return static_cast<int>(stack.size());
}

template <typename Message>
nvtxRangeId_t start(const void* domain, Message message) noexcept {
  const std::scoped_lock lock(shared().mutex);
  shared().ranges[++shared().lastRange] = {nameOf(domain, message)};
  return shared().lastRange;
}

void end(const void* /*domain*/, nvtxRangeId_t id) noexcept {
  const std::scoped_lock lock(shared().mutex);
  if (const auto range = shared().ranges.extract(id)) noteRange(range.mapped());
}

template <typename Text>
const void* keep(const void* /*domain*/, Text text) noexcept {
  const std::scoped_lock lock(shared().mutex);
  return &*shared().texts.insert(textOf(text)).first;
}

// The form of one of those functions for the default domain.
template <auto Function, typename... Arguments>
auto plain(Arguments... arguments) noexcept {
  return Function(nullptr, arguments...);
}

struct Callback {
  template <typename Function>
  Callback(unsigned number, Function* own)
      : id(number), function(reinterpret_cast<NvtxFunctionPointer>(own)) {}
  unsigned id;
  NvtxFunctionPointer function;
};

void install(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module,
             std::initializer_list<Callback> rows) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks.GetModuleFunctionTable(module, &table, &size) == 0) return;
  for (const Callback& row : rows) {
    if (row.id < size && table[row.id] != nullptr) *table[row.id] = row.function;
  }
}

}  // namespace
}  // namespace nogpu::record

// NOLINTNEXTLINE(readability-identifier-naming): NVTX fixes this name
extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t exportTable) {
  using namespace nogpu::record;
  using Full = const nvtxEventAttributes_t*;
  using Narrow = const char*;
  using Wide = const wchar_t*;
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(exportTable(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return 0;
  openRealJournal();
  install(*callbacks, NVTX_CB_MODULE_CORE,
          {{NVTX_CBID_CORE_MarkEx, &plain<mark<Full>, Full>},
           {NVTX_CBID_CORE_MarkA, &plain<mark<Narrow>, Narrow>},
           {NVTX_CBID_CORE_MarkW, &plain<mark<Wide>, Wide>},
           {NVTX_CBID_CORE_RangeStartEx, &plain<start<Full>, Full>},
           {NVTX_CBID_CORE_RangeStartA, &plain<start<Narrow>, Narrow>},
           {NVTX_CBID_CORE_RangeStartW, &plain<start<Wide>, Wide>},
           {NVTX_CBID_CORE_RangeEnd, &plain<end, nvtxRangeId_t>},
           {NVTX_CBID_CORE_RangePushEx, &plain<push<Full>, Full>},
           {NVTX_CBID_CORE_RangePushA, &plain<push<Narrow>, Narrow>},
           {NVTX_CBID_CORE_RangePushW, &plain<push<Wide>, Wide>},
           {NVTX_CBID_CORE_RangePop, &plain<pop>}});
  install(*callbacks, NVTX_CB_MODULE_CORE2,
          {{NVTX_CBID_CORE2_DomainMarkEx, &mark<Full>},
           {NVTX_CBID_CORE2_DomainRangeStartEx, &start<Full>},
           {NVTX_CBID_CORE2_DomainRangeEnd, &end},
           {NVTX_CBID_CORE2_DomainRangePushEx, &push<Full>},
           {NVTX_CBID_CORE2_DomainRangePop, &pop},
           {NVTX_CBID_CORE2_DomainRegisterStringA, &keep<Narrow>},
           {NVTX_CBID_CORE2_DomainRegisterStringW, &keep<Wide>},
           {NVTX_CBID_CORE2_DomainCreateA, &plain<keep<Narrow>, Narrow>},
           {NVTX_CBID_CORE2_DomainCreateW, &plain<keep<Wide>, Wide>}});
  return 1;
}
