#include "params/validate.h"

#include <cmath>
#include <utility>

#include "params/filter_table.h"
#include "params/param_text.h"
#include "params/strategy.h"
#include "tokendraw/error.h"
#include "tokendraw/param_table.h"

namespace tokendraw {
namespace {

// Checks one value against its row of the table.
class ValueCheck {
 public:
  ValueCheck(const Parameter& parameter, std::size_t vocab_size)
      : parameter_(parameter), vocab_size_(vocab_size) {}

  void operator()(bool) const {}
  void operator()(std::uint64_t) const {}

  void operator()(double value) const {
    if (!std::isfinite(value)) refuse("must be finite, got " + number_text(value));
    if (!is_in(parameter_.range, value)) refuse_range(number_text(value));
  }

  void operator()(std::int64_t value) const {
    if (!is_in(parameter_.range, static_cast<double>(value))) refuse_range(std::to_string(value));
  }

  void operator()(TokenId id) const { check_ids(parameter_.name, {&id, 1}, vocab_size_); }

  void operator()(const std::string& text) const {
    if (text.empty()) refuse("must not hold an empty string");
  }

  void operator()(LogprobsMode mode) const { check_enum(mode, LogprobsMode::processed); }
  void operator()(EarlyStopping mode) const { check_enum(mode, EarlyStopping::never); }

  void operator()(const GuidedDecoding& guided) const {
    using enum GuidedDecoding::Kind;
    check_enum(guided.kind, structural_tag);
    const std::string kind(to_string(guided.kind));
    const bool takes_guide = guided.kind != json_object && guided.kind != choice;
    if (guided.kind == choice ? guided.choices.empty() : takes_guide && guided.guide.empty()) {
      refuse(kind + " must not be empty");
    }
    if (!takes_guide && !guided.guide.empty()) refuse(kind + " takes no guide");
    if (guided.kind != choice && !guided.choices.empty()) refuse(kind + " takes no choices");
  }

  void operator()(const std::map<TokenId, double>& biases) const {
    for (const auto& [id, bias] : biases) {
      (*this)(id);
      (*this)(bias);
    }
  }

  void operator()(const std::vector<std::vector<TokenId>>& words) const {
    for (const auto& word : words) {
      if (word.empty()) refuse("must not hold an empty list");
      (*this)(word);
    }
  }

  template <typename T>
  void operator()(const std::vector<T>& items) const {
    for (const T& item : items) (*this)(item);
  }

 private:
  template <typename Enum>
  void check_enum(Enum value, Enum last) const {
    if (value >= Enum{} && value <= last) return;
    refuse("must be " + parameter_.type_text() + ", got " +
           std::to_string(static_cast<int>(value)));
  }

  [[noreturn]] void refuse_range(const std::string& value) const {
    refuse("must be " + parameter_.range_text() + ", got " + value);
  }

  [[noreturn]] void refuse(const std::string& problem) const {
    throw InvalidRequest(std::string(parameter_.name), problem);
  }

  const Parameter& parameter_;
  std::size_t vocab_size_;
};

void check_width(const SamplingParams& params, std::size_t vocab_size) {
  const std::string width = std::to_string(params.width());
  if (params.width() < params.n.value_or(1)) {
    throw InvalidRequest("best_of",
                         "must be at least n (" + std::to_string(*params.n) + "), got " + width);
  }
  const char* field = params.best_of ? "best_of" : "n";
  const StrategyChoice choice = choose_strategy(params, vocab_size);
  if (choice.strategy == Strategy::greedy && params.width() > 1) {
    throw InvalidRequest(field, "must be 1 for greedy decoding (" + choice.reason() + "), got " +
                                    width + "; sample, or set use_beam_search");
  }
  if (choice.strategy == Strategy::beam_search && params.width() > kMaxBeamWidth) {
    throw InvalidRequest(
        field, "a beam's width is at most " + std::to_string(kMaxBeamWidth) + ", got " + width);
  }
}

void check_count(const char* field, std::size_t count, std::size_t limit, const char* items) {
  if (count <= limit) return;
  throw InvalidRequest(field, "must have at most " + std::to_string(limit) + " " + items +
                                  ", got " + std::to_string(count));
}

void check_counts(const SamplingParams& params) {
  if (const auto& ids = params.logprob_token_ids) {
    check_count("logprob_token_ids", ids->size(), kMaxLogprobTokenIds, "ids");
  }
  if (const auto& breakers = params.dry_sequence_breakers) {
    check_count("dry_sequence_breakers", breakers->size(), kMaxDryBreakers, "strings");
    for (const std::string& breaker : *breakers) {
      check_count("dry_sequence_breakers", breaker.size(), kMaxDryBreakerBytes,
                  "bytes in a string");
    }
  }
}

}  // namespace

void check_ids(std::string_view field, std::span<const TokenId> ids, std::size_t vocab_size) {
  for (const TokenId id : ids) {
    if (id >= 0 && std::cmp_less(id, vocab_size)) continue;
    const std::string size =
        vocab_size == kUnknownVocabSize ? "" : " of " + std::to_string(vocab_size) + " tokens";
    throw InvalidRequest(std::string(field),
                         "token id " + std::to_string(id) + " is outside the vocabulary" + size);
  }
}

void check_needs(const SamplingParams& params, ParamNeeds available, std::string_view advice) {
  for (const Parameter& parameter : parameters()) {
    if (parameter.needs <= available || !parameter.is_set(params)) continue;
    const std::string value = parameter.value_text(params);
    if (value == parameter.when_unset || value == parameter.needs_nothing_at || value == "[]")
      continue;
    throw InvalidRequest(std::string(parameter.name), std::string(advice));
  }
}

void SamplingParams::validate(std::size_t vocab_size) const {
  for (const Parameter& parameter : parameters()) {
    if (!parameter.is_set(*this)) continue;
    const ValueCheck check(parameter, vocab_size);
    std::visit([&](auto member) { check(*(this->*member)); }, parameter.field);
  }
  check_width(*this, vocab_size);
  check_counts(*this);
  if (token_healing == true && guided_decoding) {
    throw InvalidRequest("token_healing",
                         "cannot be used with guided_decoding: the first token would hold text "
                         "from the prompt, which the grammar must not see");
  }
  if (max_tokens && min_tokens > max_tokens) {
    throw InvalidRequest("min_tokens", "must be at most max_tokens (" +
                                           std::to_string(*max_tokens) + "), got " +
                                           std::to_string(*min_tokens));
  }
  if (embedding_bias && vocab_size != kUnknownVocabSize && embedding_bias->size() != vocab_size) {
    throw InvalidRequest("embedding_bias", "must have " + std::to_string(vocab_size) +
                                               " numbers, one for each token, got " +
                                               std::to_string(embedding_bias->size()));
  }
  if (allowed_token_ids && allowed_token_ids->empty()) {
    throw InvalidRequest("allowed_token_ids", "must allow at least one token");
  }
}

}  // namespace tokendraw
