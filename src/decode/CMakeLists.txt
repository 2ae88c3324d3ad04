tokendraw_library(decode
  SOURCES
    bad_words.cpp beam_candidates.cpp beam_search.cpp beam_tree.cpp draft.cpp dry.cpp fresh_seed.cpp ngram_bans.cpp
    ngram_drafter.cpp rules.cpp sequence.cpp token_edits.cpp
  PUBLIC tokendraw_params tokendraw_kernels)
# Where a processor can fuse a multiply and an add, penalties and scores would round otherwise.
target_compile_options(tokendraw_decode PRIVATE -ffp-contract=off)
set_target_properties(tokendraw_decode PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# In a unity build, GCC takes each source for a header that other units might include.
target_compile_options(tokendraw_decode PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
