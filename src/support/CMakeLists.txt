include(StandInLibrary.cmake)
nogpu_add_layer(support fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(nogpu_support PUBLIC "${CMAKE_SOURCE_DIR}/src")
target_include_directories(nogpu_support SYSTEM PUBLIC "${NOGPU_TOOLKIT}/include")
