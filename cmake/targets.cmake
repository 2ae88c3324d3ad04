# The settings that all of our targets share.

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

function(tokendraw_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    PRIVATE ${PROJECT_SOURCE_DIR}/src)
  # Designated initialisers leave fields at their defaults on purpose.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  if(TOKENDRAW_SANITIZE)
    # Others' code keeps the flags of the release build, whose objects ccache then has.
    target_compile_options(${target} PRIVATE
      -O1 -g1 -fsanitize=${TOKENDRAW_SANITIZE} -fno-sanitize-recover=all)
    target_link_options(${target} PUBLIC -fsanitize=${TOKENDRAW_SANITIZE})
  endif()
endfunction()

# tokendraw_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...]) makes tokendraw_NAME.
function(tokendraw_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(tokendraw_${name} STATIC ${arg_SOURCES})
  tokendraw_configure(tokendraw_${name})
  target_link_libraries(tokendraw_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# tokendraw_executable(NAME SOURCES ... LINK ...)
function(tokendraw_executable name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  tokendraw_configure(${name})
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  # Only the Python tests run the probes, and they run the release build's.
  if(TOKENDRAW_SANITIZE AND name MATCHES _probe$)
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# tokendraw_digest_files(VARIABLE FILE...) sets the variable to a digest of the files' contents.
function(tokendraw_digest_files variable)
  set(digest "")
  foreach(file ${ARGN})
    file(SHA256 ${file} file_digest)
    string(SHA256 digest "${digest}${file_digest}")
  endforeach()
  set(${variable} ${digest} PARENT_SCOPE)
endfunction()
