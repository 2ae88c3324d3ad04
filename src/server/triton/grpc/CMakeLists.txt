# gRPC comes built without sanitizers, so TSan would not see its locks.
if(NOT TOKENDRAW_SANITIZE MATCHES thread AND NOT TOKENDRAW_LIBFUZZER)
  find_package(gRPC CONFIG QUIET)
endif()
option(TOKENDRAW_GRPC "Serve Triton's gRPC protocol (needs gRPC and Protocol Buffers)" ${gRPC_FOUND})

if(NOT TOKENDRAW_GRPC)
  tokendraw_library(grpc SOURCES no_grpc.cpp PUBLIC tokendraw_http)
  return()
endif()

find_package(gRPC CONFIG REQUIRED)  # It finds Protocol Buffers too, even where that has no CMake package.

add_custom_command(
  OUTPUT health.pb.cc health.pb.h inference.pb.cc inference.pb.h
  COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=. health.proto inference.proto
  DEPENDS health.proto inference.proto)
add_library(tokendraw_protos STATIC health.pb.cc inference.pb.cc)
target_compile_features(tokendraw_protos PRIVATE cxx_std_20)
target_compile_options(tokendraw_protos PRIVATE -O1)
target_include_directories(tokendraw_protos SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tokendraw_protos PUBLIC protobuf::libprotobuf)

tokendraw_library(grpc
  SOURCES call.cpp grpc_port.cpp methods.cpp
  PUBLIC tokendraw_http
  PRIVATE tokendraw_triton tokendraw_protos gRPC::grpc++)
target_include_directories(tokendraw_grpc SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
target_compile_definitions(tokendraw_grpc PRIVATE TOKENDRAW_VERSION="${PROJECT_VERSION}")
if(TOKENDRAW_SANITIZE)
  # Abseil's headers change their containers' layout if they learn of ASan, and the libraries were
  # built without it. Our code is still checked. GCC's warning of the second flag has no name.
  target_compile_options(tokendraw_grpc PRIVATE -U__SANITIZE_ADDRESS__ -U__has_feature -w)
endif()
set_target_properties(tokendraw_protos tokendraw_grpc PROPERTIES UNITY_BUILD ON)
