# Stops a pip build before it compiles anything if the system lacks a package, and names them all.
# docs/guide/getting-started.md has the whole list, and tests/install compares the two.

function(tokendraw_report_missing)
  if(ARGN)
    list(JOIN ARGN " " names)
    message(FATAL_ERROR "Building tokendraw needs packages that this system lacks. On Debian 12:\n"
      "  sudo apt-get install ${names}\n")
  endif()
endfunction()

# CMake's own message would not name the package.
function(tokendraw_check_compiler)
  find_program(compiler NAMES c++ g++ clang++ NO_CACHE)
  if(NOT compiler AND NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
    tokendraw_report_missing(g++)
  endif()
endfunction()

function(tokendraw_check_packages)
  # Each of Debian's packages, and a header or a program by which any system shows that it has it.
  set(packages python3-dev=Python.h)
  if(TOKENDRAW_ENGINE)
    list(APPEND packages
      libcurl4-openssl-dev=curl/curl.h
      libexif-dev=libexif/exif-data.h
      libicu-dev=unicode/uchar.h
      libpng-dev=png.h
      libspdlog-dev=spdlog/spdlog.h
      libssl-dev=openssl/evp.h
      libturbojpeg0-dev=turbojpeg.h
      nlohmann-json3-dev=nlohmann/json.hpp)
  endif()
  if(TOKENDRAW_PROGRAM)
    list(APPEND packages
      libboost1.81-dev=boost/beast/http/message_generator.hpp
      libcli11-dev=CLI/CLI.hpp
      libedit-dev=histedit.h
      libyaml-cpp-dev=yaml-cpp/yaml.h
      prometheus-cpp-dev=prometheus/registry.h)
  endif()
  if(TOKENDRAW_GRPC)
    list(APPEND packages
      libgrpc++-dev=grpcpp/grpcpp.h
      libprotobuf-dev=google/protobuf/message.h
      protobuf-compiler-grpc=grpc_cpp_plugin)
  endif()

  set(missing "")
  foreach(entry ${packages})
    string(REGEX MATCH "(.+)=(.+)" entry ${entry})
    unset(found)
    find_file(found ${CMAKE_MATCH_2} HINTS ${Python_INCLUDE_DIR} PATH_SUFFIXES ../bin NO_CACHE)
    if(NOT found)
      list(APPEND missing ${CMAKE_MATCH_1})
    endif()
  endforeach()
  list(SORT missing)
  tokendraw_report_missing(${missing})
endfunction()
