// The operators of tokendraw.ops for CPU tensors: the batches of cuda.h, run by the CPU kernel.
#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "batch.h"
#include "decode/token_mask.h"
#include "gil.h"
#include "kernels/cuda/columns.h"
#include "kernels/penalty_math.h"
#include "kernels/row_math.h"
#include "op_call.h"
#include "tokendraw/draft.h"
#include "tokendraw/error.h"

namespace tokendraw::python {
namespace {

// Sets the bit of each token whose count is above 0. With a table and no branch, the compiler uses
// vectors, which are six times as fast.
void mark_counted(const std::int32_t* counts, std::size_t size, decode::TokenMask& seen) {
  static constexpr auto kBits = [] {
    std::array<std::uint32_t, 32> bits{};
    for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = 1U << i;
    return bits;
  }();
  for (std::size_t word = 0; word < size / 32; ++word) {
    std::uint32_t bits = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < 32; ++i)
      bits |= kBits[i] & -std::uint32_t{counts[word * 32 + i] > 0};
    seen[word] |= bits;
  }
  for (std::size_t token = size / 32 * 32; token < size; ++token) {
    if (counts[token] > 0) decode::allow(seen, static_cast<TokenId>(token));
  }
}

// One row's place in a batch.
struct RowPlace {
  std::size_t row;
  std::size_t entry;                 // In `position` and Slots::index.
  std::span<const TokenId> drafted;  // Output that the counts do not hold yet.
};

// Finds one row of a batch, and owns what its edits point into.
class HostRow {
 public:
  // The kernel fails a row that is out of range in any way, with bad_params.
  RowParams find(const cuda::Input& input, const cuda::Params& params, const RowPlace& place) {
    const RowParams invalid{.logits_row = input.logits.rows};
    const std::size_t size = input.logits.vocab_size;
    const std::size_t slot =
        input.slots.index ? static_cast<std::size_t>(input.slots.index[place.entry]) : place.entry;
    if (slot >= input.slots.count) return invalid;

    const std::int64_t sequence = cuda::value_at(params.sequence, slot);
    const std::int64_t position = cuda::value_at(params.position, place.entry);
    is_valid_ = (sequence | position) >> 32 == 0;
    RowParams row{.filters = cuda::filters_at(params, slot),
                  .seed = static_cast<std::uint64_t>(cuda::value_at(params.seed, slot)),
                  .sequence = static_cast<std::uint32_t>(sequence),
                  .position = static_cast<std::uint32_t>(position + place.drafted.size()),
                  .logits_row = place.row};
    if (const auto* mask = cuda::find_row(input.edits.mask, place.row, is_valid_))
      row.edits.mask = {mask, mask_words(size)};
    if (const float* bias = cuda::find_row(input.edits.bias, place.row, is_valid_))
      row.edits.bias = {bias, size};
    find_token_edits(input.edits, place.row);
    row.edits.penalties = find_penalties(input.edits.penalties, slot, place.drafted, size);
    row.edits.tokens = edits_;
    return is_valid_ ? row : invalid;
  }

 private:
  void find_token_edits(const cuda::Edits& edits, std::size_t row) {
    edits_.clear();
    if (!edits.starts) return;
    const std::int32_t start = edits.starts[row], end = edits.starts[row + 1];
    is_valid_ &= start >= 0 && start <= end && std::cmp_less_equal(end, edits.token_count);
    if (is_valid_) edits_.assign(edits.tokens + start, edits.tokens + end);
    is_valid_ &= std::ranges::is_sorted(edits_, {}, &TokenEdit::token);
  }

  // Penalties that can raise a logit go to the end of edits_ instead.
  Penalties find_penalties(const cuda::PenaltyState& state, std::size_t slot,
                           std::span<const TokenId> drafted, std::size_t size) {
    const cuda::RowPenalties penalties = cuda::penalties_at(state, slot, is_valid_);
    if (!is_valid_ || penalties.are_neutral()) return {};
    const std::uint32_t* prompt = cuda::find_row(state.prompt, slot, is_valid_);
    const std::int32_t* counts = cuda::find_row(state.counts, slot, is_valid_);
    seen_.assign(mask_words(size), 0);
    if (prompt) std::copy_n(prompt, seen_.size(), seen_.begin());
    if (size % 32 != 0) seen_.back() &= (1U << size % 32) - 1;
    if (counts) mark_counted(counts, size, seen_);
    for (const TokenId token : drafted) decode::allow(seen_, token);

    const auto [repetition, presence, frequency] = penalties;
    const bool only_lowers = repetition >= 1 && presence >= 0 && frequency >= 0;
    offsets_.clear();
    for (std::size_t word = 0; word < seen_.size(); ++word) {
      for (std::uint32_t bits = seen_[word]; bits != 0; bits &= bits - 1) {
        const auto token = static_cast<TokenId>(word * 32 + std::countr_zero(bits));
        const auto count = (counts ? std::max(counts[token], 0) : 0) +
                           static_cast<double>(std::ranges::count(drafted, token));
        const float offset = kernels::penalty_offset(presence, frequency, count);
        only_lowers ? offsets_.push_back(offset) : edits_.push_back({token, repetition, offset});
      }
    }
    return only_lowers ? Penalties{seen_, repetition, offsets_} : Penalties{};
  }

  bool is_valid_ = true;
  std::vector<TokenEdit> edits_;
  decode::TokenMask seen_;
  std::vector<float> offsets_;
};

void write_outputs(const cuda::SampleBatch& batch, std::size_t index, const RowParams& row,
                   const RowResult& result) {
  const bool is_ok = result.status == RowStatus::ok;
  batch.status[index] = result.status;
  batch.tokens[index] = is_ok ? result.token : batch.fallback_token;
  if (!is_ok) std::ranges::fill(row.probs, 0);
  if (!batch.logprobs) return;
  batch.logprobs[index] = is_ok ? result.logprob : -kernels::kInfinity;
  batch.ranks[index] = is_ok ? result.rank : 0;
  for (std::size_t i = 0; i < batch.top_count; ++i) {
    const TokenLogprob top =
        is_ok && i < result.top_count ? row.top_logprobs[i] : TokenLogprob{-1, -kernels::kInfinity};
    batch.top_tokens[index * batch.top_count + i] = top.token;
    batch.top_logprobs[index * batch.top_count + i] = top.logprob;
  }
}

void op_sample(ByName arguments, ByName outputs) {
  OpCall call(std::move(arguments), std::move(outputs));
  const cuda::SampleBatch batch = call.sample_batch();
  const std::size_t count = batch.input.rows, size = batch.input.logits.vocab_size;
  Sampler& sampler = thread_sampler();
  const ReleasedGil released;

  std::vector<HostRow> storage(count);
  std::vector<RowParams> rows(count);
  std::vector<TokenLogprob> top(count * batch.top_count);
  for (std::size_t i = 0; i < count; ++i) {
    RowParams& row = rows[i] = storage[i].find(batch.input, batch.params, {i, i});
    if (batch.probs) {
      row.probs = {batch.probs + i * size, size};
      row.forced_token = 0;  // Saves the draw, which ops.probs does not return.
    }
    if (batch.logprobs) row.logprobs = batch.logprobs_mode;
    row.top_logprobs = std::span(top).subspan(i * batch.top_count, batch.top_count);
  }
  std::vector<RowResult> results(count);
  sampler.sample(batch.input.logits, rows, results);
  for (std::size_t i = 0; i < count; ++i) write_outputs(batch, i, rows[i], results[i]);
}

// Writes a sequence's tokens and how many were accepted. Throws InvalidRequest for a bad draft.
RowStatus verify_sequence(const cuda::DraftBatch& batch, std::size_t sequence, Sampler& sampler) {
  const LogitsView& logits = batch.input.logits;
  const std::size_t length =
      batch.lengths ? static_cast<std::size_t>(batch.lengths[sequence]) : batch.length;
  if (length > batch.length) return RowStatus::bad_params;
  // A copy, since it indexes memory once it has been checked.
  const TokenId* start = batch.draft + sequence * batch.length;
  const std::vector<TokenId> draft(start, start + length);
  validate_draft(draft, {}, logits.vocab_size);
  const auto probs_from = [&](std::size_t step, std::size_t count) -> std::span<const float> {
    if (!batch.draft_probs) return {};
    return {batch.draft_probs + (sequence * batch.length + step) * logits.vocab_size,
            count * logits.vocab_size};
  };

  HostRow storage;
  DraftVerdict verdict{.accepted = true};
  std::size_t step = 0;
  for (; verdict.accepted; ++step) {
    const std::size_t index = sequence * (batch.length + 1) + step;
    const RowParams row =
        storage.find(batch.input, batch.params, {index, sequence, std::span(draft).first(step)});
    if (step < length) {
      verdict = verify_draft_token(sampler, logits, row, draft[step], probs_from(step, 1));
    } else {
      verdict.accepted = false;
      sampler.sample(logits, {&row, 1}, {&verdict.result, 1});
    }
    batch.tokens[index] = verdict.result.token;
  }
  // A GPU checks the probabilities that were not reached, too.
  if (step < length) {
    validate_draft(std::span(draft).subspan(step), probs_from(step, length - step),
                   logits.vocab_size);
  }
  batch.accepted[sequence] = static_cast<std::int32_t>(step - 1);
  return verdict.result.status;
}

void op_verify_draft(ByName arguments, ByName outputs) {
  OpCall call(std::move(arguments), std::move(outputs));
  const cuda::DraftBatch batch = call.draft_batch();
  Sampler& sampler = thread_sampler();
  const ReleasedGil released;

  const std::size_t steps = batch.length + 1;
  for (std::size_t sequence = 0; sequence < batch.input.rows / steps; ++sequence) {
    std::int32_t& accepted = batch.accepted[sequence] = 0;
    try {
      batch.status[sequence] = verify_sequence(batch, sequence, sampler);
    } catch (const InvalidRequest&) {
      batch.status[sequence] = RowStatus::bad_params;
    }
    const std::span<TokenId> tokens(batch.tokens + sequence * steps, steps);
    if (batch.status[sequence] != RowStatus::ok) tokens[accepted] = batch.fallback_token;
    std::ranges::fill(tokens.subspan(accepted + 1), -1);
  }
}

}  // namespace

void bind_ops(nb::module_& module) {
  module.def("op_sample", op_sample);
  module.def("op_verify_draft", op_verify_draft);
  module.def(
      "filter_names",
      [] {
        nb::list names;
        for_each_filter([&](auto filter) { names.append(filter.name); });
        return names;
      },
      nb::sig("def filter_names() -> list[str]"));
}

}  // namespace tokendraw::python
