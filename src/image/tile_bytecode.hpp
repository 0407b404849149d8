#pragma once

#include <string_view>

// Tile bytecode as a container. The tile layer reads what is in it.
namespace nogpu::image {

bool isTileBytecode(std::string_view bytes);
// 10 * major + minor; 0 if the header is cut short.
int tileVersion(std::string_view bytecode);
bool usesTilePreview(std::string_view bytecode);
// Up to the end of its last section. Damaged bytecode is taken as far as it goes, for the reader to explain.
std::string_view measureTileBytecode(const void* start);

}  // namespace nogpu::image
