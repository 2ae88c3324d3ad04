#include "server/triton/translate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "params/validate.h"
#include "server/service/limits.h"
#include "server/triton/tensor.h"
#include "text/utf8.h"
#include "tokendraw/error.h"

namespace tokendraw::server::triton {
namespace {

template <typename T>
T& filled(std::optional<T>& value) {
  return value ? *value : value.emplace();
}

// Clients fill every input, with these values for the ones that they do not mean.
void drop_placeholders(SamplingParams& params) {
  if (params.temperature == 1) params.temperature.reset();
  if (params.top_k == 0) params.top_k.reset();
  if (params.top_p == 0 && params.top_k > 0) params.top_p.reset();
  if (params.top_p_reset_ids == -1) params.top_p_reset_ids.reset();
  if (params.end_id == -1) {  // No token has this id, so none ends the sequence.
    params.end_id.reset();
    params.ignore_eos = true;
  }
  for (auto* words : {&params.stop, &params.bad}) {
    if (*words) std::erase(**words, "");
    if (*words && (*words)->empty()) words->reset();
  }
}

void fold_beam_width(std::int64_t width, SamplingParams& params) {
  if (width < 1) throw InvalidRequest("beam_width", fmt::format("must be >= 1, got {}", width));
  if (width == 1) return;
  if (params.best_of.value_or(width) != width || params.use_beam_search == false) {
    throw InvalidRequest("beam_width", "disagrees with best_of or use_beam_search");
  }
  params.use_beam_search = true;
  params.best_of = width;
  params.n = params.n.value_or(width);
}

// The engine matches stop strings on text, in which special tokens do not show.
void stop_at_special_tokens(const Tokenizer& tokenizer, SamplingParams& params) {
  if (!params.stop || params.stop->size() > kMaxStopStrings) return;
  for (const std::string& word : *params.stop) {
    if (word.size() > kMaxStopBytes) continue;
    const std::vector<TokenId> ids = encode_input(tokenizer, word, false, "stop_words");
    if (ids.size() == 1 && tokenizer.is_special(ids[0]) && tokenizer.piece(ids[0]) == word) {
      filled(params.stop_token_ids).push_back(ids[0]);
    }
  }
}

void fold_stop_words(const WordList& words, const Tokenizer& tokenizer, SamplingParams& params) {
  for (const std::vector<TokenId>& word : words) {
    check_ids("stop_words_list", word, tokenizer.info().size);
    if (word.size() == 1) {
      filled(params.stop_token_ids).push_back(word.front());
      continue;
    }
    std::string bytes;
    for (const TokenId id : word) {
      if (bytes.size() <= kMaxStopBytes) bytes += tokenizer.piece(id);
      if (!tokenizer.is_special(id)) continue;
      if (params.skip_special_tokens == true) {
        throw InvalidRequest("stop_words_list", "skip_special_tokens would hide part of a word");
      }
      params.skip_special_tokens = false;
    }
    if (!is_utf8(bytes)) {
      throw InvalidRequest("stop_words_list",
                           "a word of several tokens must spell whole characters");
    }
    filled(params.stop).push_back(std::move(bytes));
  }
}

void fold_guide(const Fields& row, SamplingParams& params) {
  using enum GuidedDecoding::Kind;
  constexpr std::pair<std::string_view, GuidedDecoding::Kind> kKinds[] = {
      {"json", json_object},
      {"json_schema", json},
      {"regex", regex},
      {"ebnf_grammar", grammar},
      {"structural_tag", structural_tag}};
  const std::string type = row.guide_type.value_or("");
  const std::string guide = row.guide.value_or("");
  if (type.empty() && guide.empty()) return;
  for (const auto& [name, kind] : kKinds) {
    if (name != type) continue;
    if (params.guided_decoding) break;
    if (kind == json_object && !guide.empty()) {
      throw InvalidRequest("guided_decoding_guide", "type json takes none; use json_schema");
    }
    params.guided_decoding = {kind, guide};
    return;
  }
  throw InvalidRequest(
      "guided_decoding_guide_type",
      params.guided_decoding
          ? "cannot go with guided_decoding"
          : "must be json, json_schema, regex, ebnf_grammar or structural_tag, got '" +
                printable(type) + "'");
}

// The distribution of each draft token: the softmax of its logits at the request's temperature.
std::vector<float> draft_probs(Matrix<float> logits, std::size_t tokens, double temperature) {
  for (std::size_t token = 0; token < tokens; ++token) {
    const auto row = std::span(logits.values).subspan(token * logits.columns, logits.columns);
    const double best = std::ranges::max(row);
    double sum = 0;
    for (float& value : row) {
      value = static_cast<float>(std::min(std::exp((value - best) / temperature), 1.0));
      sum += value;
    }
    if (!(sum >= 1)) throw InvalidRequest("draft_logits", "a row has NaN, +inf or only -inf");
    for (float& value : row) value = static_cast<float>(value / sum);
  }
  logits.values.resize(tokens * logits.columns);
  return std::move(logits.values);
}

std::optional<Draft> row_draft(Fields& row, const SamplingParams& params, std::size_t vocab_size) {
  if (row.draft_threshold.value_or(1) != 1) {
    throw InvalidRequest("draft_acceptance_threshold", "must be 1: drafts are checked exactly");
  }
  const bool has_logits = row.draft_logits && !row.draft_logits->values.empty();
  if (!row.draft_ids && has_logits) throw InvalidRequest("draft_logits", "needs draft_input_ids");
  if (!row.draft_ids) return std::nullopt;
  Draft draft{std::move(*row.draft_ids)};
  if (!has_logits) return draft;

  const std::size_t tokens = draft.tokens.size();
  if (row.draft_logits->columns != vocab_size ||
      row.draft_logits->values.size() < tokens * vocab_size) {
    throw InvalidRequest("draft_logits",
                         fmt::format("must have {} rows of {}", tokens, vocab_size));
  }
  params.validate(vocab_size);
  const Strategy strategy = params.strategy(vocab_size);
  if (strategy != Strategy::greedy && strategy != Strategy::beam_search) {
    draft.probs = draft_probs(std::move(*row.draft_logits), tokens, params.temperature.value_or(1));
  }
  return draft;
}

}  // namespace

std::vector<TokenId> encode_input(const Tokenizer& tokenizer, std::string_view text,
                                  bool add_special_tokens, const char* input) {
  try {
    return tokenizer.encode(text, add_special_tokens);
  } catch (const InvalidRequest& error) {
    throw InvalidRequest(input, error.problem());
  }
}

void add_word_biases(const Fields& row, const Tokenizer& tokenizer,
                     std::map<TokenId, double>& biases) {
  const std::size_t count = row.bias_words ? row.bias_words->size() : 0;
  if (count != (row.bias_weights ? row.bias_weights->size() : 0)) {
    throw InvalidRequest("embedding_bias_weights", "must have one number for each of the words");
  }
  for (std::size_t i = 0; i < count; ++i) {
    const std::string& word = (*row.bias_words)[i];
    if (word.empty()) continue;
    for (const TokenId id : encode_input(tokenizer, word, false, "embedding_bias_words")) {
      biases[id] += (*row.bias_weights)[i];
    }
  }
}

SamplingParams row_params(const Fields& row, const Tokenizer& tokenizer, bool has_placeholders) {
  SamplingParams params = static_cast<const SamplingParams&>(row);
  if (has_placeholders) drop_placeholders(params);
  fold_beam_width(row.beam_width.value_or(1), params);
  stop_at_special_tokens(tokenizer, params);
  if (row.stop_words_list) fold_stop_words(*row.stop_words_list, tokenizer, params);
  if (row.bias_words || row.bias_weights)
    add_word_biases(row, tokenizer, filled(params.logit_bias));
  fold_guide(row, params);
  if (row.return_log_probs == true) params.logprobs = params.logprobs.value_or(0);
  return params;
}

Request row_request(Fields& row, SamplingParams params, bool is_batch, std::size_t vocab_size) {
  Request request;
  request.draft = row_draft(row, params, vocab_size);
  request.params = std::move(params);
  if (row.text) {
    request.prompt = std::move(*row.text);
    return request;
  }
  // As upstream, a lone row has no padding, whatever its input_lengths says.
  std::vector<TokenId> ids = std::move(row.input_ids.value());
  if (is_batch && row.input_length) {
    if (*row.input_length < 1 || std::cmp_greater(*row.input_length, ids.size())) {
      throw InvalidRequest("input_lengths",
                           fmt::format("must be 1 to {}, got {}", ids.size(), *row.input_length));
    }
    ids.resize(*row.input_length);
  }
  request.prompt = std::move(ids);
  return request;
}

}  // namespace tokendraw::server::triton
