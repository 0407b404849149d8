nogpu_add_layer(machine nogpu_support)
# Its headers alone, so that libcuda.so.1 needs no further library.
find_path(TOMLPLUSPLUS_INCLUDE toml++/toml.h REQUIRED)
set_source_files_properties(machine_file.cpp PROPERTIES COMPILE_OPTIONS -Os)
