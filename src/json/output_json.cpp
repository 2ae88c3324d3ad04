#include "json/output_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "json/params_json.h"
#include "json/values.h"

namespace tokendraw {
namespace {

Json token_json(TokenId token, float logprob, const Tokenizer* tokenizer) {
  Json entry;
  entry["token_id"] = token;
  if (tokenizer != nullptr) entry["token"] = tokenizer->piece(token);
  entry["logprob"] = shortest_double(logprob);
  return entry;
}

Json logprobs_json(const std::vector<LogprobRecord>& records, const Tokenizer* tokenizer) {
  Json list = Json::array();
  for (const LogprobRecord& record : records) {
    if (record.rank == 0) {
      list.push_back(nullptr);  // A prompt's first token.
      continue;
    }
    Json entry = token_json(record.token, record.logprob, tokenizer);
    entry["rank"] = record.rank;
    Json& top = entry["top"] = Json::array();
    for (const TokenLogprob& candidate : record.top) {
      top.push_back(token_json(candidate.token, candidate.logprob, tokenizer));
    }
    list.push_back(std::move(entry));
  }
  return list;
}

Json logits_json(const std::vector<float>& logits, std::size_t row_count) {
  Json rows(row_count, Json::array());
  const std::size_t row_size = logits.size() / std::max<std::size_t>(row_count, 1);
  for (std::size_t i = 0; i < row_count * row_size; ++i) {
    rows[i / row_size].push_back(shortest_double(logits[i]));
  }
  return rows;
}

Json sequence_json(const SequenceOutput& sequence, const Tokenizer* tokenizer) {
  Json entry;
  entry["index"] = sequence.index;
  entry["text"] = sequence.text;
  entry["token_ids"] = sequence.token_ids;
  entry["finish_reason"] =
      sequence.finish_reason ? Json(to_string(*sequence.finish_reason)) : Json();
  Json& stop_reason = entry["stop_reason"];
  if (const auto* token = std::get_if<TokenId>(&sequence.stop_reason)) stop_reason = *token;
  if (const auto* text = std::get_if<std::string>(&sequence.stop_reason)) stop_reason = *text;
  if (sequence.cumulative_logprob) entry["cumulative_logprob"] = *sequence.cumulative_logprob;
  if (sequence.beam_score) entry["beam_score"] = *sequence.beam_score;
  if (!sequence.logprobs.empty()) entry["logprobs"] = logprobs_json(sequence.logprobs, tokenizer);
  if (!sequence.generation_logits.empty()) {
    entry["generation_logits"] = logits_json(sequence.generation_logits, sequence.token_ids.size());
  }
  return entry;
}

}  // namespace

Json to_json(const Output& output, const Tokenizer* tokenizer) {
  Json::object_t members;
  members.reserve(8);  // Growing would copy the logits.
  Json result = std::move(members);
  result["strategy"] = to_string(output.strategy);
  result["seed"] = output.seed;
  Json& sequences = result["outputs"] = Json::array();
  for (const SequenceOutput& sequence : output.outputs) {
    sequences.push_back(sequence_json(sequence, tokenizer));
  }
  result["prompt_token_ids"] = output.prompt_token_ids;
  if (output.taken_back_token) result["taken_back_token"] = *output.taken_back_token;
  if (!output.prompt_logprobs.empty()) {
    result["prompt_logprobs"] = logprobs_json(output.prompt_logprobs, tokenizer);
  }
  if (!output.context_logits.empty()) {
    result["context_logits"] = logits_json(output.context_logits, output.prompt_token_ids.size());
  }
  if (!output.warnings.empty()) result["warnings"] = output.warnings;
  Json& usage = result["usage"];
  usage["prompt_tokens"] = output.usage.prompt_tokens;
  usage["cached_prompt_tokens"] = output.usage.cached_prompt_tokens;
  usage["completion_tokens"] = output.usage.completion_tokens;
  if (output.usage.reasoning_tokens > 0) usage["reasoning_tokens"] = output.usage.reasoning_tokens;
  usage["drafted_tokens"] = output.usage.drafted_tokens;
  usage["accepted_tokens"] = output.usage.accepted_tokens;
  return result;
}

Json to_json(const Explanation& explanation) {
  Json result;
  result["strategy"] = to_string(explanation.strategy);
  result["reason"] = explanation.reason;
  Json& values = result["values"] = Json::array();
  for (const Explanation::Value& value : explanation.values) {
    Json shown = get_param(explanation.params, *value.parameter);
    if (shown.is_null()) shown = Json::parse(value.text, nullptr, /*allow_exceptions=*/false);
    Json entry;
    entry["name"] = value.parameter->name;
    entry["value"] = shown.is_discarded() ? Json(value.text) : std::move(shown);
    entry["source"] = value.source;
    entry["no_effect"] = value.no_effect.empty() ? Json() : Json(value.no_effect);
    values.push_back(std::move(entry));
  }
  return result;
}

}  // namespace tokendraw
