#include "server/service/json_text.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "json/parse.h"
#include "text/utf8.h"

namespace tokendraw::server {

std::string json_string(std::string_view text) { return dump_json(Json(text)); }

std::string token_string(const Tokenizer& tokenizer, TokenId token) {
  const std::string_view piece = tokenizer.piece(token);
  if (is_utf8(piece)) return json_string(piece);
  std::string text = "bytes:";
  for (const unsigned char byte : piece) append(text, "\\x{:02x}", static_cast<int>(byte));
  return json_string(text);
}

void append_logits(std::string& out, const char* name, std::span<const float> logits,
                   std::size_t vocab_size) {
  if (logits.empty()) return;
  append(out, R"(,"{}":[)", name);
  for (std::size_t start = 0; start < logits.size(); start += vocab_size) {
    if (start > 0) out += ',';
    append_list(out, logits.subspan(start, vocab_size), [&](float logit) {
      std::isfinite(logit) ? append(out, "{}", logit) : append(out, "null");
    });
  }
  out += ']';
}

}  // namespace tokendraw::server
