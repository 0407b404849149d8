find_library(ZSTD_LIBRARY zstd REQUIRED)
find_library(LZ4_LIBRARY lz4 REQUIRED)
nogpu_add_layer(image nogpu_machine ${ZSTD_LIBRARY} ${LZ4_LIBRARY})
