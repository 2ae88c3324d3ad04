find_package(ICU REQUIRED COMPONENTS uc i18n)

tokendraw_library(tokenizer
  SOURCES added_tokens.cpp bpe_tokenizer.cpp merges.cpp unicode.cpp
  PRIVATE ICU::i18n ICU::uc)
set_target_properties(tokendraw_tokenizer PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
