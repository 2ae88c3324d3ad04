tokendraw_library(decode
  SOURCES
    bad_words.cpp beam_candidates.cpp beam_search.cpp beam_tree.cpp draft.cpp dry.cpp fresh_seed.cpp ngram_bans.cpp
    ngram_drafter.cpp rules.cpp sequence.cpp token_edits.cpp
  PUBLIC tokendraw_params tokendraw_kernels)
