find_package(ZLIB REQUIRED)

tokendraw_library(triton
  SOURCES compression.cpp protocol.cpp http_reply.cpp http_request.cpp images.cpp inference.cpp messages.cpp
          models.cpp phases.cpp responder.cpp tensor.cpp text_models.cpp translate.cpp
  PUBLIC tokendraw_http tokendraw_disagg
  PRIVATE ZLIB::ZLIB)
set_target_properties(tokendraw_triton PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(tokendraw_triton PRIVATE TOKENDRAW_VERSION="${PROJECT_VERSION}")

add_subdirectory(grpc)
