#include "server/openai/logprobs.h"

#include <algorithm>
#include <utility>

#include "server/service/json_text.h"
#include "text/utf8.h"

namespace tokendraw::server::openai {
namespace {

void append_chat_token(std::string& out, TokenId token, float logprob, const Tokenizer& tokenizer) {
  append(out, R"("token":{},"logprob":{},"id":{},"bytes":)", token_string(tokenizer, token),
         floor_logprob(logprob), token);
  append_list(out, tokenizer.piece(token),
              [&](unsigned char byte) { append(out, "{}", static_cast<int>(byte)); });
}

// OpenAI's map from text to logprob, which always has the chosen token too.
void append_top_map(std::string& out, const LogprobRecord& record, const Tokenizer& tokenizer) {
  std::vector<std::pair<std::string, float>> entries;
  const auto add = [&](TokenId token, float logprob) {
    std::string key = token_string(tokenizer, token);
    const auto has_key = [&](const auto& entry) { return entry.first == key; };
    if (std::ranges::none_of(entries, has_key)) entries.emplace_back(std::move(key), logprob);
  };
  for (const TokenLogprob& candidate : record.top) add(candidate.token, candidate.logprob);
  add(record.token, record.logprob);
  append_list(
      out, entries,
      [&](const auto& entry) { append(out, "{}:{}", entry.first, floor_logprob(entry.second)); },
      '{', '}');
}

// A list with what `write` appends for each record, and null for one that has no logprob.
template <typename Write>
void append_records(std::string& out, std::span<const LogprobRecord> records, Write write) {
  append_list(out, records, [&](const LogprobRecord& record) {
    if (record.rank == 0) {
      out += "null";
    } else {
      write(record);
    }
  });
}

}  // namespace

void append_chat_logprobs(std::string& out, std::span<const LogprobRecord> records,
                          const Tokenizer& tokenizer) {
  append_records(out, records, [&](const LogprobRecord& record) {
    out += '{';
    append_chat_token(out, record.token, record.logprob, tokenizer);
    append(out, R"(,"rank":{},"top_logprobs":)", record.rank);
    append_list(out, record.top, [&](const TokenLogprob& candidate) {
      out += '{';
      append_chat_token(out, candidate.token, candidate.logprob, tokenizer);
      append(out, R"(,"kept":{}}})", candidate.kept);
    });
    out += '}';
  });
}

void append_completion_logprobs(std::string& out, std::span<const LogprobRecord> records,
                                std::span<const std::size_t> offsets, const Tokenizer& tokenizer) {
  out += R"({"text_offset":)";
  append_integers(out, offsets);
  out += R"(,"tokens":)";
  append_list(out, records,
              [&](const LogprobRecord& record) { out += token_string(tokenizer, record.token); });
  out += R"(,"token_logprobs":)";
  append_records(out, records, [&](const LogprobRecord& record) {
    append(out, "{}", floor_logprob(record.logprob));
  });
  out += R"(,"top_logprobs":)";
  append_records(out, records,
                 [&](const LogprobRecord& record) { append_top_map(out, record, tokenizer); });
  out += R"(,"top_tokens":)";
  append_records(out, records, [&](const LogprobRecord& record) {
    append_list(out, record.top, [&](const TokenLogprob& candidate) {
      append(out, R"({{"id":{},"token":{},"logprob":{},"kept":{}}})", candidate.token,
             token_string(tokenizer, candidate.token), floor_logprob(candidate.logprob),
             candidate.kept);
    });
  });
  out += '}';
}

// The text is the user's own, so it lacks a BOS or a leading space that the tokenizer added.
std::vector<std::size_t> TextOffsets::of_prompt(std::span<const TokenId> tokens,
                                                std::string_view text, const Tokenizer& tokenizer,
                                                bool is_healed) {
  std::vector<std::size_t> offsets;
  for (const TokenId token : tokens) {
    std::string_view piece = tokenizer.piece(token);
    if (!text.starts_with(piece) && tokenizer.is_special(token)) piece = {};
    if (!text.starts_with(piece) && piece.starts_with(' ')) piece.remove_prefix(1);
    const bool is_mid_character = !text.empty() && is_continuation(text.front());
    offsets.push_back(characters_ - (is_mid_character ? 1 : 0));
    const std::string_view covered = text.substr(0, piece.size());
    characters_ += count_characters(covered);
    text.remove_prefix(covered.size());
  }
  characters_ += count_characters(text);
  if (is_healed) taken_back_ = count_characters(text);
  return offsets;
}

std::size_t TextOffsets::of_next(std::string_view text) {
  return std::exchange(characters_, characters_ + count_characters(text)) -
         std::exchange(taken_back_, 0);
}

}  // namespace tokendraw::server::openai
