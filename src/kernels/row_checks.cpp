#include "kernels/row_checks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <string>

#include "params/filter_table.h"

namespace tokendraw {
namespace kernels {
namespace {

// The kernel checks that there is an offset for each token, as it counts them anyway.
bool fits(const Penalties& penalties, std::size_t vocab_size) {
  if (penalties.mask.empty()) return penalties.offsets.empty();
  return penalties.mask.size() == mask_words(vocab_size) &&
         (vocab_size % 32 == 0 || penalties.mask.back() >> vocab_size % 32 == 0) &&
         penalties.repetition >= 1 && std::isfinite(penalties.repetition);
}

template <typename Row>
bool reads_within(const LogitsView& logits, std::size_t index, const Row& row) {
  const RowEdits& edits = row.edits;
  return row.logits_row.value_or(index) < logits.rows &&
         (edits.mask.empty() || edits.mask.size() >= mask_words(logits.vocab_size)) &&
         (edits.bias.empty() || edits.bias.size() == logits.vocab_size) &&
         edits.tokens.size() <= INT32_MAX && fits(edits.penalties, logits.vocab_size);
}

}  // namespace

void check_batch(const LogitsView& logits, std::size_t rows, std::size_t results) {
  if (rows != results) {
    throw std::invalid_argument("sampler: " + std::to_string(rows) + " rows but room for " +
                                std::to_string(results) + " results");
  }
  constexpr std::size_t kMaxVocabSize = std::size_t{1} << 30;
  if (rows > 0 && (logits.vocab_size == 0 || logits.vocab_size > kMaxVocabSize)) {
    throw std::invalid_argument("sampler: vocab_size must be from 1 to 2^30, got " +
                                std::to_string(logits.vocab_size));
  }
  if (rows > 0 && logits.data == nullptr) throw std::invalid_argument("sampler: logits are null");
}

bool is_valid(const LogitsView& logits, std::size_t index, const RowParams& row) {
  const auto exists = [&](TokenId id) { return static_cast<std::size_t>(id) < logits.vocab_size; };
  return reads_within(logits, index, row) && is_in_range(row.filters) &&
         exists(row.forced_token.value_or(0)) &&
         std::ranges::all_of(row.named_logprobs, exists, &TokenLogprob::token) &&
         (row.probs.empty() || row.probs.size() == logits.vocab_size);
}

bool is_valid(const LogitsView& logits, std::size_t index, const CandidateRow& row) {
  return reads_within(logits, index, row);
}

}  // namespace kernels

std::string_view to_string(RowStatus status) {
  constexpr std::array kTexts{"ok", "a logit is NaN or +infinity", "no token is left to choose",
                              "a parameter or an edit is out of range"};
  return kTexts.at(static_cast<std::size_t>(status));
}

}  // namespace tokendraw
