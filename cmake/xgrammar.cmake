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
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m pip download --quiet
      --no-deps --no-binary xgrammar --dest ${download} -r ${download}/requirement.txt
    COMMAND_ERROR_IS_FATAL ANY)
  file(ARCHIVE_EXTRACT INPUT ${download}/xgrammar-${xgrammar_version}.tar.gz DESTINATION ${download})
  file(COPY ${download}/xgrammar-${xgrammar_version}/ DESTINATION ${xgrammar_dir})
  file(TOUCH ${xgrammar_stamp})
endif()

file(GLOB xgrammar_sources
  ${xgrammar_dir}/cpp/*.cc ${xgrammar_dir}/cpp/support/*.cc ${xgrammar_dir}/cpp/converter_ext/*.cc)
# Only its parsers are used, for EBNF and for structural tags.
list(FILTER xgrammar_sources EXCLUDE REGEX
  "/(compiled_grammar|earley_parser|grammar_compiler|grammar_matcher|testing)\\.cc$")

# A target of our own: xgrammar's build adds -Werror -flto and turns on its Python bindings.
add_library(xgrammar STATIC EXCLUDE_FROM_ALL ${xgrammar_sources})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(xgrammar PRIVATE XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_ENABLE_INTERNAL_CHECK=0)
target_compile_options(xgrammar PRIVATE -w)
target_include_directories(xgrammar SYSTEM PUBLIC ${xgrammar_dir}/include
  ${xgrammar_dir}/3rdparty/dlpack/include ${xgrammar_dir}/3rdparty/picojson)
target_link_libraries(xgrammar PRIVATE Threads::Threads)
