nogpu_add_layer(toolchain nogpu_image)
include(ToolkitView.cmake)
