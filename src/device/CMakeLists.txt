find_library(BOOST_CONTEXT libboost_context.a REQUIRED)
nogpu_add_layer(device nogpu_codegen ${BOOST_CONTEXT} atomic)
