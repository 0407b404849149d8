#pragma once

namespace nogpu::driver {

// Says which binary has just called cuGetExportTable, and what its user can do.
void explainExportTable();

}  // namespace nogpu::driver
