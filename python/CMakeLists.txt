find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The build folder holds a whole package, which the tests and the stub generator import.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tokendraw)
file(MAKE_DIRECTORY ${package})
file(GLOB entries RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tokendraw CONFIGURE_DEPENDS tokendraw/*)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tokendraw/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

add_custom_target(python_package)

function(python_module name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  list(TRANSFORM arg_SOURCES PREPEND bindings/)
  nanobind_add_module(${name} STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${arg_SOURCES})
  tokendraw_configure(${name})
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${package} UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  nanobind_add_stub(${name}_stub MODULE tokendraw.${name} OUTPUT ${package}/${name}.pyi
    PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} DEPENDS _core ${name})
  add_dependencies(python_package ${name}_stub)
endfunction()

python_module(_core
  SOURCES arrays.cpp batch.cpp core_module.cpp cpu_ops.cpp draws.cpp op_call.cpp packed_rows.cpp
    param_values.cpp params.cpp sequences.cpp values.cpp
  LINK tokendraw::sampler)
target_compile_definitions(_core PRIVATE TOKENDRAW_VERSION="${PROJECT_VERSION}")

python_module(_cuda SOURCES cuda_module.cpp op_call.cpp LINK tokendraw::cuda)

if(TOKENDRAW_LLAMA)
  python_module(_engine SOURCES engine_module.cpp outputs.cpp values.cpp LINK tokendraw::engine tokendraw_json)
  if(TOKENDRAW_PROGRAM)
    file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tokendraw ${package}/tokendraw SYMBOLIC)
  endif()
endif()

if(SKBUILD)
  include(install.cmake)
endif()
