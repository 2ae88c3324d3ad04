tokendraw_test(engine
  SOURCES
    batching_test.cpp beam_test.cpp checkpoint_test.cpp controls_test.cpp failure_test.cpp guided_test.cpp
    handover_test.cpp healing_test.cpp image_test.cpp late_guide_test.cpp named_logprobs_test.cpp
    pricing_test.cpp prompt_cache_test.cpp property_test.cpp reasoning_test.cpp scheduling_test.cpp
    speculation_test.cpp text_test.cpp threads_test.cpp
  LINK tokendraw_engine tokendraw_test_support)
