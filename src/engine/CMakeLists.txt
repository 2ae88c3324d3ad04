tokendraw_library(engine
  SOURCES
    active_request.cpp bad_words.cpp beam_reports.cpp beam_request.cpp channel.cpp
    checkpoint_plan.cpp checkpoints.cpp draft_cursor.cpp image_queue.cpp prompt_images.cpp
    draft_model.cpp engine.cpp guide_drafter.cpp guide_pool.cpp handover_seal.cpp json_layout.cpp kv_cache.cpp kv_cache_saving.cpp output.cpp
    parked_prefixes.cpp pass_costs.cpp prefetched_guide.cpp prefill_request.cpp prepared_request.cpp prompt_scores.cpp proposer.cpp
    reasoning.cpp sampled_request.cpp scheduler.cpp sequence_text.cpp speculator.cpp step.cpp token_index.cpp waiting_queue.cpp
  PUBLIC tokendraw_sampler Threads::Threads
  PRIVATE tokendraw_guide tokendraw_image tokendraw_options tokendraw_text tokendraw_digest)

# The files share most of their headers, so one unit compiles several times faster.
set_target_properties(tokendraw_engine PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
