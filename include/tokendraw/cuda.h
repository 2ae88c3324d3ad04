// The batch sampler on an NVIDIA GPU. It shares the CPU's noise, and needs no CUDA header.
//
//   const cuda::SampleBatch batch{.input = {.logits = logits},
//                                 .params = {.temperature = {0.8}, .seed = {.each = seeds}},
//                                 .tokens = tokens,
//                                 .status = status};
//   cuda::DeviceMemory workspace(cuda::workspace_bytes(batch));  // Once.
//   cuda::sample(batch, {workspace.data(), workspace.size(), stream});
//
// Every pointer here, LogitsView::data too, is to memory on the current device. A call only queues
// kernels: it never allocates or waits, so a CUDA graph can capture it. It throws
// std::invalid_argument for a fault in the call as a whole, and std::runtime_error if CUDA fails
// or was not built in. A bad row fails alone, in its status.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "tokendraw/sampler.h"

namespace tokendraw::cuda {

/// Throws std::runtime_error, with the reason, unless the current device can run the kernels.
void require_device();

/// A pointer to numbers of 32 or 64 bits, so that an engine's arrays need no conversion: floats or
/// doubles if T is a double, and otherwise integers, signed or not.
template <typename T>
struct Column {
  Column(std::nullptr_t = nullptr) {}

  template <typename U>
    requires(std::is_arithmetic_v<U> && std::is_integral_v<U> == std::is_integral_v<T> &&
             (sizeof(U) == 4 || sizeof(U) == 8))
  Column(const U* values) : data(values), is_wide(sizeof(U) == 8), is_signed(std::is_signed_v<U>) {}

  const void* data = nullptr;  ///< The first number.
  bool is_wide = false;        ///< Whether each has 64 bits.
  bool is_signed = false;      ///< Whether 32 bits can hold a negative number.
};

/// One value for all rows, or an array with one for each.
template <typename T>
struct PerRow {
  T all{};         ///< Read if `each` is null.
  Column<T> each;  ///< Optional, [rows], or with slots [slots.count].
};

/// Engines keep a request's parameters at one place, its slot, while its row changes at each step.
/// Slots index the arrays of PenaltyState and of Params, but for `position`.
struct Slots {
  const std::int32_t* index = nullptr;  ///< [rows]. If it is null, a row's slot is its own number.
  std::size_t count = 0;                ///< With `index`: a row fails unless 0 <= its slot < count.
};

/// Rows of masks, biases or counts.
template <typename T>
struct Table {
  const T* data = nullptr;  ///< Null is off.
  std::size_t rows = 0;     ///< A row of the batch that would read past them fails.
  std::size_t width = 0;    ///< Elements in a row.
  /// In elements; 0 repeats a row.
  std::ptrdiff_t row_stride = static_cast<std::ptrdiff_t>(width);
  const std::int32_t* index = nullptr;  ///< The row to read, if not one's own. Negative is none.
};

/// Penalties as vLLM keeps them, by slot. A token that is in `prompt`, or whose count is above 0,
/// gets the TokenEdit {token, repetition, count > 0 ? -(presence + frequency * count) : 0}.
/// A row whose three numbers are neutral reads neither table.
struct PenaltyState {
  PerRow<double> repetition{1};  ///< Above 0, and finite.
  PerRow<double> presence;       ///< Finite.
  PerRow<double> frequency;      ///< Finite.
  Table<std::uint32_t> prompt;   ///< The prompt's tokens, in bits as a mask has them.
  Table<std::int32_t> counts;    ///< vocab_size wide: how often the output holds each token.
};

/// As RowEdits, and in its order. Row i gets the `tokens` from starts[i] to before starts[i + 1].
struct Edits {
  Table<std::uint32_t> mask;             ///< At least mask_words(vocab_size) wide.
  Table<float> bias;                     ///< vocab_size wide.
  const TokenEdit* tokens = nullptr;     ///< The edits of all rows, one row after another.
  std::size_t token_count = 0;           ///< The length of `tokens`.
  const std::int32_t* starts = nullptr;  ///< rows + 1 of them. Null is off.
  /// Says that each row's `tokens` are in the order of their ids, so that a thread block need read
  /// only its own. A row where they are not fails.
  bool are_sorted = false;
  PenaltyState penalties;  ///< Off unless it has one of its tables.
};

/// The rows that a call reads.
struct Input {
  LogitsView logits;               ///< In device memory, and never written.
  std::size_t rows = logits.rows;  ///< The batch's size. Several rows may read the same logits.
  const std::int32_t* logits_row = nullptr;  ///< The row that each reads, if not its own.
  Edits edits;                               ///< Masks, biases, penalties and bans.
  Slots slots;                               ///< Where each row's parameters and penalties are.
};

/// As RowParams. The filters come one array each, as serving engines keep them, or in `filters`.
struct Params {
  PerRow<double> temperature{1};                          ///< As Filters::temperature.
  PerRow<std::int64_t> top_k;                             ///< As Filters::top_k.
  PerRow<double> top_p{1};                                ///< As Filters::top_p.
  PerRow<double> min_p;                                   ///< As Filters::min_p.
  PerRow<double> top_n_sigma;                             ///< As Filters::top_n_sigma.
  PerRow<double> typical_p{1};                            ///< As Filters::typical_p.
  PerRow<double> xtc_probability;                         ///< As Filters::xtc_probability.
  PerRow<double> xtc_threshold{Filters{}.xtc_threshold};  ///< As Filters::xtc_threshold.
  PerRow<std::uint64_t> seed;        ///< Chooses the noise. A negative one counts modulo 2^64.
  PerRow<std::uint32_t> sequence;    ///< Tells apart the sequences of one request. Below 2^32.
  PerRow<std::uint32_t> position;    ///< Tells apart a sequence's draws. Below 2^32, and by row.
  const Filters* filters = nullptr;  ///< Optional, by slot, read in place of their arrays.
};

/// As Sampler::sample. Outputs are contiguous, and always written in full: a place with nothing to
/// report gets token -1, logprob or score -infinity, rank 0 and probability 0.
struct SampleBatch {
  Input input;                             ///< The logits and their edits.
  Params params;                           ///< Each row's filters and noise.
  const TokenId* forced_tokens = nullptr;  ///< [rows], reported in place of the draws.

  TokenId* tokens = nullptr;    ///< [rows]
  RowStatus* status = nullptr;  ///< [rows], 32-bit integers.
  float* probs = nullptr;       ///< Optional, [rows][vocab_size].

  float* logprobs = nullptr;  ///< Optional, [rows]. The fields below count only with it.
  LogprobsMode logprobs_mode = LogprobsMode::raw;  ///< One for all rows.
  std::int32_t* ranks = nullptr;                   ///< Optional, [rows].
  std::size_t top_count = 0;                       ///< Top logprobs for each row.
  TokenId* top_tokens = nullptr;                   ///< [rows][top_count]
  float* top_logprobs = nullptr;                   ///< [rows][top_count]
  bool* top_kept = nullptr;                        ///< Optional, [rows][top_count].

  /// The token of a row that fails. An engine that feeds tokens on before it has read the status
  /// should give one that its model can embed.
  TokenId fallback_token = -1;
};

/// As Sampler::candidates.
struct CandidateBatch {
  Input input;            ///< The logits and their edits.
  std::size_t count = 0;  ///< Candidates for each row.

  RowStatus* status = nullptr;  ///< [rows]
  TokenId* tokens = nullptr;    ///< [rows][count]
  float* scores = nullptr;      ///< [rows][count]
  float* logprobs = nullptr;    ///< [rows][count]
};

/// As verify_draft, for many sequences. Each has length + 1 rows in turn, and each row has its own
/// parameters and edits, so the positions of a sequence count up. For PenaltyState, a row's output
/// includes the draft's tokens before it.
struct DraftBatch {
  Input input;                            ///< The logits and their edits.
  Params params;                          ///< Each row's filters and noise.
  std::size_t length = 0;                 ///< Tokens in the longest draft.
  const TokenId* draft = nullptr;         ///< [sequences][length]
  const std::int32_t* lengths = nullptr;  ///< Optional, [sequences], for drafts that are shorter.
  const float* draft_probs = nullptr;     ///< Optional, [sequences][length][vocab_size].

  RowStatus* status = nullptr;       ///< [sequences]. A draft that the CPU refuses is bad_params.
  std::int32_t* accepted = nullptr;  ///< [sequences]
  TokenId* tokens = nullptr;         ///< [sequences][length + 1]: those accepted, and one more.

  TokenId fallback_token = -1;  ///< The "one more" of a sequence that fails.
  /// The arrays of Params, PenaltyState and Slots have an entry for each sequence where they had
  /// one for each row, and `position` is that of its first row. Masks and other edits stay by row.
  bool by_sequence = false;
};

/// Where a call runs.
struct Context {
  /// Aligned to 16 bytes, and holding anything. It serves calls of any kind and shape that fit, one
  /// at a time. If two calls of sample() do overlap in it, rows fail rather than get wrong tokens,
  /// unless they have Edits::tokens. Either way, later calls are not harmed.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;  ///< At least workspace_bytes(batch).
  void* stream = nullptr;           ///< A cudaStream_t.
  std::size_t blocks_per_row = 0;   ///< 0 chooses by the batch's size. No result depends on it.
};

/// The workspace that a batch needs. It depends on the sizes, and on which pointers are null.
std::size_t workspace_bytes(const SampleBatch& batch);
std::size_t workspace_bytes(const CandidateBatch& batch);
std::size_t workspace_bytes(const DraftBatch& batch);

/// Queues one kernel, which draws a token for each row, and with `probs` a second.
void sample(const SampleBatch& batch, const Context& context);
/// Queues two kernels, which find each beam's best next tokens.
void candidates(const CandidateBatch& batch, const Context& context);
/// Queues two kernels that check the drafts, or four with `draft_probs`.
void verify_draft(const DraftBatch& batch, const Context& context);

/// Zeroed memory on the current device, for callers who have no allocator of their own. Unlike the
/// calls above, each of these waits for the whole device.
class DeviceMemory {
 public:
  explicit DeviceMemory(std::size_t bytes);

  void* data() const { return data_.get(); }
  std::size_t size() const { return size_; }

  /// Both copy size() bytes.
  void upload(const void* source);
  void download(void* destination) const;

 private:
  struct Free {
    void operator()(void* data) const;
  };

  std::unique_ptr<void, Free> data_;
  std::size_t size_;
};

}  // namespace tokendraw::cuda
