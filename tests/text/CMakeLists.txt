find_package(ICU REQUIRED COMPONENTS uc)
tokendraw_test(text
  SOURCES output_text_test.cpp utf8_test.cpp LINK tokendraw_text tokendraw_test_support ICU::uc)
