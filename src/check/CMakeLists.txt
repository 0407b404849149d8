find_package(nlohmann_json REQUIRED)
nogpu_add_layer(check nogpu_device)
target_link_libraries(nogpu_check PRIVATE nlohmann_json::nlohmann_json)
