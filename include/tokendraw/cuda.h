#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "tokendraw/sampler.h"

// The batch sampler on an NVIDIA GPU: see docs/guide/cpp.md. This header needs no CUDA header.
//
// Every pointer here, LogitsView::data too, is to memory on the current device. A call only queues
// kernels: it never allocates or waits, so a CUDA graph can capture it. It throws
// std::invalid_argument for a fault in the call as a whole, and std::runtime_error if CUDA fails
// or was not built in. A bad row fails alone, in its status.
namespace tokendraw::cuda {

// Throws std::runtime_error, with the reason, unless the current device can run the kernels.
void require_device();

// One value for all rows, or an array with one for each.
template <typename T>
struct PerRow {
  T all{};
  const T* each = nullptr;
};

// Rows of masks or biases.
template <typename T>
struct Table {
  const T* data = nullptr;  // Null is off.
  std::size_t rows = 0;     // A row of the batch that would read past them fails.
  std::size_t width = 0;
  std::ptrdiff_t row_stride = static_cast<std::ptrdiff_t>(width);  // In elements; 0 repeats a row.
  const std::int32_t* index = nullptr;  // The row to read, if not one's own. Negative is none.
};

// As RowEdits. Row i gets tokens[starts[i]] up to but not including tokens[starts[i + 1]].
struct Edits {
  Table<std::uint32_t> mask;  // At least mask_words(vocab_size) wide.
  Table<float> bias;          // vocab_size wide.
  const TokenEdit* tokens = nullptr;
  std::size_t token_count = 0;
  const std::int32_t* starts = nullptr;  // rows + 1 of them. Null is off.
};

struct Input {
  LogitsView logits;
  std::size_t rows = logits.rows;
  const std::int32_t* logits_row = nullptr;  // The row that each reads, if not its own.
  Edits edits;
};

// As RowParams.
struct Params {
  PerRow<double> temperature{1};
  PerRow<std::int64_t> top_k;
  PerRow<double> top_p{1};
  PerRow<double> min_p;
  PerRow<std::uint64_t> seed;
  PerRow<std::uint32_t> sequence;
  PerRow<std::uint32_t> position;
};

// Outputs are contiguous, and always written in full: a place with nothing to report gets token -1,
// logprob or score -infinity, rank 0 and probability 0.
struct SampleBatch {
  Input input;
  Params params;
  const TokenId* forced_tokens = nullptr;  // [rows], reported in place of the draws.

  TokenId* tokens = nullptr;    // [rows]
  RowStatus* status = nullptr;  // [rows], 32-bit integers.
  float* probs = nullptr;       // Optional, [rows][vocab_size].

  float* logprobs = nullptr;  // Optional, [rows]. The fields below count only with it.
  LogprobsMode logprobs_mode = LogprobsMode::raw;
  std::int32_t* ranks = nullptr;  // Optional, [rows].
  std::size_t top_count = 0;
  TokenId* top_tokens = nullptr;  // [rows][top_count]
  float* top_logprobs = nullptr;  // [rows][top_count]
  bool* top_kept = nullptr;       // Optional, [rows][top_count].
};

// As Sampler::candidates.
struct CandidateBatch {
  Input input;
  std::size_t count = 0;

  RowStatus* status = nullptr;  // [rows]
  TokenId* tokens = nullptr;    // [rows][count]
  float* scores = nullptr;      // [rows][count]
  float* logprobs = nullptr;    // [rows][count]
};

// As verify_draft, for many sequences. Each has length + 1 rows in turn, and each row has its own
// parameters and edits, so the positions of a sequence count up.
struct DraftBatch {
  Input input;
  Params params;
  std::size_t length = 0;
  const TokenId* draft = nullptr;         // [sequences][length]
  const std::int32_t* lengths = nullptr;  // Optional, [sequences], for drafts that are shorter.
  const float* draft_probs = nullptr;     // Optional, [sequences][length][vocab_size].

  RowStatus* status = nullptr;       // [sequences]. A draft that the CPU refuses is bad_params.
  std::int32_t* accepted = nullptr;  // [sequences]
  TokenId* tokens = nullptr;         // [sequences][length + 1]: those accepted, and one more.
};

struct Context {
  // Aligned to 16 bytes, and all zeros before its first use. After that it serves calls of any
  // kind and shape that fit, one at a time.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  void* stream = nullptr;          // A cudaStream_t.
  std::size_t blocks_per_row = 0;  // 0 chooses by the batch's size. No result depends on it.
};

// These depend on the sizes, and on which pointers are null.
std::size_t workspace_bytes(const SampleBatch& batch);
std::size_t workspace_bytes(const CandidateBatch& batch);
std::size_t workspace_bytes(const DraftBatch& batch);

void sample(const SampleBatch& batch, const Context& context);
void candidates(const CandidateBatch& batch, const Context& context);
void verify_draft(const DraftBatch& batch, const Context& context);

// Zeroed memory on the current device, for callers who have no allocator of their own. Unlike the
// calls above, each of these waits for the whole device.
class DeviceMemory {
 public:
  explicit DeviceMemory(std::size_t bytes);

  void* data() const { return data_.get(); }
  std::size_t size() const { return size_; }

  // Both copy size() bytes.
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
