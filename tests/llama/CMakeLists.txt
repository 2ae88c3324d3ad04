
tokendraw_executable(model_probe SOURCES model_probe.cpp
  LINK tokendraw_llama nlohmann_json::nlohmann_json)
tokendraw_test(cgroup SOURCES cgroup_test.cpp LINK tokendraw_llama)
tokendraw_test(passes SOURCES passes_test.cpp LINK tokendraw_llama)
tokendraw_test(filters SOURCES filters_test.cpp ../kernels/cpu_backends.cpp
  LINK tokendraw_kernels tokendraw_reference hwy::hwy llama)
target_include_directories(filters_test PRIVATE ${PROJECT_SOURCE_DIR}/bench)
tokendraw_test(penalties SOURCES penalties_test.cpp LINK tokendraw::sampler llama)
target_include_directories(penalties_test PRIVATE ${PROJECT_SOURCE_DIR}/bench)
tokendraw_executable(dry_probe SOURCES dry_probe.cpp LINK llama nlohmann_json::nlohmann_json)
tokendraw_executable(vision_probe SOURCES vision_probe.cpp
  LINK tokendraw_llama tokendraw::mtmd llama nlohmann_json::nlohmann_json)
