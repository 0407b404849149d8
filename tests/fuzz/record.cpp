// Run records, as `compare` reads them. A zero byte separates a second one.

#include "cli/evidence/comparison.hpp"
#include "cli/records/record_file.hpp"
#include "target.hpp"

using namespace nogpu::cli;

void fuzz(std::string_view bytes) {
  accepts([&] {
    const std::size_t end = bytes.find('\0');
    const Json before = parseRecord(bytes.substr(0, end));
    const Json after = parseRecord(bytes.substr(end + 1));
    describeMachine(before);
    for (const Json& error : before["errors"]) describeError(error);
    for (const Json& kernel : before["kernels"]) briefName(textOf(kernel["name"]));
    for (const Measure& measure : compareRecords(before, after).measures) measure.text(measure.before);
  });
}
