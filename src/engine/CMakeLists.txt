find_package(OpenSSL REQUIRED COMPONENTS Crypto)

tokendraw_library(engine
  SOURCES
    bad_words.cpp beam_reports.cpp beam_request.cpp kv_cache.cpp channel.cpp prefill_request.cpp
    draft_cursor.cpp draft_model.cpp engine.cpp guesser.cpp guide_drafter.cpp handover_seal.cpp
    prepared_request.cpp json_layout.cpp output.cpp parked_prefixes.cpp pass_costs.cpp prompt_scores.cpp active_request.cpp
    sampled_request.cpp scheduler.cpp speculator.cpp step.cpp sequence_text.cpp waiting_queue.cpp
  PUBLIC tokendraw_sampler Threads::Threads
  PRIVATE tokendraw_guide tokendraw_text OpenSSL::Crypto)

# The files share most of their headers, so one unit compiles several times faster.
set_target_properties(tokendraw_engine PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
