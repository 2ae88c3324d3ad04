find_package(fmt REQUIRED)

tokendraw_library(measure SOURCES measure.cpp read_once.cpp PUBLIC fmt::fmt PRIVATE hwy::hwy)
target_include_directories(tokendraw_measure PUBLIC .)

tokendraw_executable(engine_length_bench SOURCES engine_length_bench.cpp
  LINK tokendraw_engine tokendraw_measure tokendraw_test_support)
tokendraw_executable(engine_bench SOURCES engine_bench.cpp
  LINK tokendraw_engine tokendraw_llama fmt::fmt)
tokendraw_executable(guided_steps_bench SOURCES guided_steps_bench.cpp
  LINK tokendraw_engine tokendraw_llama fmt::fmt)

tokendraw_executable(sampler_bench
  SOURCES model_rows.cpp sampler_bench.cpp
  LINK tokendraw_sampler tokendraw_llama tokendraw_measure hwy::hwy llama)
tokendraw_executable(filter_bench
  SOURCES filter_bench.cpp model_rows.cpp
  LINK tokendraw_sampler tokendraw_llama tokendraw_measure llama)
tokendraw_executable(beam_bench SOURCES beam_bench.cpp LINK tokendraw_measure tokendraw::sampler)
