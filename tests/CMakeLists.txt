# Tests spend their time in the libraries, so they are built for a short compile.
add_compile_options(-O1)

set(TOKENDRAW_GTEST_SOURCE "" CACHE PATH "GoogleTest's source, to compile in place of an installed one")
if(TOKENDRAW_GTEST_SOURCE)
  set(INSTALL_GTEST OFF)
  add_subdirectory(${TOKENDRAW_GTEST_SOURCE} googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()

include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# tokendraw_test(NAME SOURCES ... LINK ...) makes NAME_test. Its files compile as one unit, which
# parses GoogleTest once, so their file-local names must differ.
function(tokendraw_test name)
  tokendraw_executable(${name}_test ${ARGN} GTest::gmock GTest::gtest_main)
  set_target_properties(${name}_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

add_subdirectory(params)
add_subdirectory(kernels)
add_subdirectory(decode)
add_subdirectory(cuda)

if(TOKENDRAW_ENGINE)
  add_subdirectory(support)
  add_subdirectory(text)
  add_subdirectory(guide)
  add_subdirectory(image)
  add_subdirectory(options)
  add_subdirectory(engine)
  add_subdirectory(json)
  add_subdirectory(chat)
  add_subdirectory(fuzz)
endif()

if(TOKENDRAW_PROGRAM)
  add_subdirectory(hub)
  add_subdirectory(llama)
  add_subdirectory(server)
  add_subdirectory(cli)
endif()

# tests/install runs the examples against an install. Compiling them here lets the linter see them.
if(TOKENDRAW_PROGRAM)
  file(GLOB examples ${PROJECT_SOURCE_DIR}/examples/*/main.cpp)
  add_library(examples OBJECT EXCLUDE_FROM_ALL ${examples})
  target_link_libraries(examples PRIVATE tokendraw::engine llama)
endif()
