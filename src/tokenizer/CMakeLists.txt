find_package(ICU REQUIRED COMPONENTS uc i18n)

tokendraw_library(tokenizer
  SOURCES added_tokens.cpp bpe_tokenizer.cpp merges.cpp unicode.cpp
  PRIVATE ICU::i18n ICU::uc)
