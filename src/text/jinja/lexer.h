// Cuts a template's source into plain text and the tokens inside its tags.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tokendraw::jinja {

enum class TokenKind { text, name, string, integer, real, symbol, end };

// The delimiters {{ }} {% and %} are symbols. A string's text has its escapes decoded.
struct Token {
  TokenKind kind = TokenKind::end;
  std::string text;
  int line = 1;
};

// Applies whitespace control, with trim_blocks and lstrip_blocks on. The last token is `end`.
std::vector<Token> tokenize(std::string_view source);

}  // namespace tokendraw::jinja
