file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(nogpu_record STATIC ${sources})
target_link_libraries(nogpu_record PUBLIC nogpu_image)
