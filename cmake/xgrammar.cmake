set(xgrammar_version 0.2.8)
set(xgrammar_sha256 8305646fd2b319d6c3003f51a1665e54cbbe9cba1fb636bc41d0b46434ccbb80)
set(TOKENDRAW_XGRAMMAR_DIR ${PROJECT_BINARY_DIR}/xgrammar CACHE PATH "Where xgrammar's sources are kept")
set(xgrammar_dir ${TOKENDRAW_XGRAMMAR_DIR})

# xgrammar's makers publish its C++ library inside their Python source package.
set(xgrammar_stamp ${xgrammar_dir}/${xgrammar_sha256}.done)
if(NOT EXISTS ${xgrammar_stamp})
  message(NOTICE "Getting xgrammar ${xgrammar_version}")
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(download ${PROJECT_BINARY_DIR}/xgrammar-download)
  file(WRITE ${download}/requirement.txt "xgrammar==${xgrammar_version} --hash=sha256:${xgrammar_sha256}")
  # Inside a pip build, PYTHONPATH hides pip itself.
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH ${Python_EXECUTABLE} -m pip download --quiet
      --no-deps --no-binary xgrammar --dest ${download} -r ${download}/requirement.txt
    COMMAND_ERROR_IS_FATAL ANY)
  file(ARCHIVE_EXTRACT INPUT ${download}/xgrammar-${xgrammar_version}.tar.gz DESTINATION ${download})
  file(COPY ${download}/xgrammar-${xgrammar_version}/ DESTINATION ${xgrammar_dir})
  file(TOUCH ${xgrammar_stamp})
endif()

file(GLOB xgrammar_sources
  ${xgrammar_dir}/cpp/*.cc ${xgrammar_dir}/cpp/support/*.cc ${xgrammar_dir}/cpp/converter_ext/*.cc)

# Each patch fixes one .cc file and names its test. It is applied to a copy, since build folders
# share the sources. Drop a patch when its test passes without it.
find_package(Git REQUIRED)
file(GLOB xgrammar_patches CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/xgrammar/*.patch)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${xgrammar_patches})
set(patched ${PROJECT_BINARY_DIR}/xgrammar-patched)
file(REMOVE_RECURSE ${patched}/new)
file(COPY ${xgrammar_dir}/cpp DESTINATION ${patched}/new)
foreach(patch ${xgrammar_patches})
  # If git found the clone around the build folder, it would skip a patch that `git diff` made.
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env GIT_CEILING_DIRECTORIES=${patched} ${GIT_EXECUTABLE} apply ${patch}
    WORKING_DIRECTORY ${patched}/new COMMAND_ERROR_IS_FATAL ANY)
endforeach()
foreach(patch ${xgrammar_patches})
  file(STRINGS ${patch} target REGEX "^\\+\\+\\+ b/")
  string(REPLACE "+++ b/" "" file ${target})
  string(REPLACE "/" "_" name ${file})
  set(copy ${patched}/${name})
  # So that configuring again rebuilds nothing.
  file(COPY_FILE ${patched}/new/${file} ${copy} ONLY_IF_DIFFERENT)
  list(REMOVE_ITEM xgrammar_sources ${xgrammar_dir}/${file} ${copy})
  list(APPEND xgrammar_sources ${copy})
  set_source_files_properties(${copy} PROPERTIES INCLUDE_DIRECTORIES ${xgrammar_dir}/cpp)
endforeach()
file(REMOVE_RECURSE ${patched}/new)

# A target of our own: xgrammar's build adds -Werror -flto and turns on its Python bindings.
add_library(xgrammar STATIC EXCLUDE_FROM_ALL ${xgrammar_sources})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(xgrammar PRIVATE XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_ENABLE_INTERNAL_CHECK=0)
target_compile_options(xgrammar PRIVATE -w)
target_include_directories(xgrammar SYSTEM
  PUBLIC $<BUILD_INTERFACE:${xgrammar_dir}/include> $<BUILD_INTERFACE:${xgrammar_dir}/3rdparty/dlpack/include>
  PRIVATE ${xgrammar_dir}/3rdparty/picojson)
target_link_libraries(xgrammar PRIVATE Threads::Threads)
