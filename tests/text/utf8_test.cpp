// ICU is the oracle.
#include "text/utf8.h"

#include <gtest/gtest.h>
#include <unicode/utf8.h>

namespace tokendraw {
namespace {

TEST(Utf8, EveryCharacterIsEncodedAndReadAsIcuDoes) {
  for (char32_t code = 0; code <= 0x10FFFF; ++code) {
    if (U_IS_SURROGATE(code)) continue;
    std::string expected(U8_LENGTH(code), '\0');
    std::size_t size = 0;
    U8_APPEND_UNSAFE(expected, size, code);
    ASSERT_EQ(encode_utf8(code), expected);
    ASSERT_EQ(code_point(expected), code);
    ASSERT_TRUE(is_utf8(expected)) << static_cast<unsigned>(code);
  }
}

TEST(Utf8, BytesAreCheckedAndRepairedAsIcuDoes) {
  // Both ends of every range of bytes that UTF-8 tells apart.
  const std::string edges =
      "\x01\x7F\x80\x8F\x90\x9F\xA0\xBF\xC0\xC1\xC2\xDF\xE0\xE1\xEC\xED\xEE\xEF\xF0\xF1\xF3\xF4\xF5"
      "\xFF";
  const std::size_t n = edges.size();
  for (std::size_t i = 0; i < n * n * n * n; ++i) {
    const std::string bytes{edges[i % n], edges[i / n % n], edges[i / n / n % n],
                            edges[i / n / n / n]};
    std::string repaired;
    std::size_t valid_size = bytes.size();
    for (std::size_t start = 0, end = 0; start < bytes.size(); start = end) {
      UChar32 code = 0;
      U8_NEXT(bytes, end, bytes.size(), code);  // NOLINT(bugprone-inc-dec-in-conditions)
      repaired += code < 0 ? "\uFFFD" : bytes.substr(start, end - start);
      if (code < 0) valid_size = std::min(valid_size, start);
    }
    ASSERT_EQ(valid_utf8_size(bytes), valid_size) << testing::PrintToString(bytes);
    ASSERT_EQ(to_valid_utf8(bytes), repaired) << testing::PrintToString(bytes);
  }
}

TEST(Utf8, TextIsCountedAndStrippedByWholeCharacters) {
  const auto is_euro = [](std::string_view character) { return character == "€"; };
  EXPECT_EQ(count_characters("aé€😀"), 4);
  EXPECT_EQ(strip_start("€€é€", is_euro), "é€");
  EXPECT_EQ(strip_end("€¬€€", is_euro), "€¬");
  EXPECT_EQ(strip_end("€", is_euro), "");
}

}  // namespace
}  // namespace tokendraw
