find_package(CURL REQUIRED)
find_package(fmt REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_path(BOOST_INCLUDE_DIR boost/beast.hpp REQUIRED)

tokendraw_library(service
  SOURCES service/api_error.cpp service/call_limits.cpp service/call_statistics.cpp
          service/json_text.cpp service/memory_budget.cpp
          service/metrics.cpp service/named_groups.cpp service/request_group.cpp service/service.cpp
  PUBLIC tokendraw_engine tokendraw_json tokendraw_text tokendraw_chat fmt::fmt
  PRIVATE prometheus-cpp::core spdlog::spdlog)

tokendraw_library(disagg
  SOURCES disagg/context_call.cpp disagg/context_client.cpp disagg/handovers.cpp
  PUBLIC tokendraw_service
  PRIVATE CURL::libcurl spdlog::spdlog)

tokendraw_library(http
  SOURCES http/connection_read.cpp http/connection_write.cpp http/http_server.cpp http/router.cpp
          http/site_guard.cpp
  PUBLIC tokendraw_service
  PRIVATE CURL::libcurl spdlog::spdlog Threads::Threads)
target_include_directories(tokendraw_http SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})

tokendraw_library(openai
  SOURCES openai/call.cpp openai/protocol.cpp openai/logprobs.cpp openai/reply_writer.cpp
          openai/spellings.cpp openai/responses/fields.cpp openai/responses/input.cpp
          openai/responses/output_items.cpp openai/responses/text_logprobs.cpp
          openai/responses/tools.cpp openai/responses/writer.cpp
  PUBLIC tokendraw_http)

tokendraw_library(lmi
  SOURCES lmi/call.cpp lmi/protocol.cpp lmi/reply_writer.cpp
  PUBLIC tokendraw_openai)

add_subdirectory(triton)
add_subdirectory(playground)

tokendraw_library(server
  SOURCES protocols.cpp
  PUBLIC tokendraw_http tokendraw_disagg tokendraw_grpc
  PRIVATE tokendraw_lmi tokendraw_triton tokendraw_openai tokendraw_playground)
target_compile_definitions(tokendraw_server PRIVATE TOKENDRAW_VERSION="${PROJECT_VERSION}")

# Each library compiles as one unit, so that Beast and the other heavy headers are read once.
set_target_properties(tokendraw_service tokendraw_disagg tokendraw_http tokendraw_openai tokendraw_lmi
  PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
