// Batch: one call of the CPU kernel from Python. It gathers the rows, draws without the GIL, and
// turns the results into arrays of the caller's library.
#pragma once

#include "arrays.h"
#include "params.h"

namespace tokendraw::python {

// The calling thread's sampler.
Sampler& thread_sampler();
void set_num_threads(nb::handle threads);

// A tuple type of tokendraw._results, or its RowError.
nb::object result_type(const char* name);

// Returns `results`, or raises a RowError that carries them if any row failed.
nb::object unless_failed(nb::object results, std::span<const RowResult> rows);

// The rows of one call to the kernel, and the memory that they point into.
class Batch {
 public:
  Batch(std::size_t size, bool wants_logprobs) : wants_logprobs_(wants_logprobs) {
    rows_.reserve(size);
  }

  // Adds a row that `mask`, if there is one, restricts further.
  RowParams& add(const RowParams& row, std::span<const std::uint32_t> mask);

  // The same for parameters that need no history. Without a seed, the row gets a fresh one.
  RowParams& add(const Params& params, std::size_t vocab_size, std::span<const std::uint32_t> mask);

  // If the batch wants logprobs, has the last row report what `params` ask for, and at least its
  // token's logprob. If not, refuses `params` that ask for any, and names the function to call.
  void set_logprobs(const SamplingParams& params, const char* function_with_logprobs);

  std::span<RowParams> rows() { return rows_; }
  std::span<const RowResult> results() const { return results_; }

  // Runs the kernel, without the GIL.
  void draw(const LogitsView& logits);

  // The token ids, or Draws if the batch wants logprobs. Raises as unless_failed() does.
  nb::object tokens_or_draws(const Array& like) const;

 private:
  nb::object token_ids(const Array& like) const;
  nb::object draws(const Array& like) const;

  bool wants_logprobs_;
  std::vector<RowParams> rows_;
  std::vector<RowResult> results_;
  std::vector<std::shared_ptr<const Params::Prepared>> prepared_;
  std::vector<std::vector<std::uint32_t>> masks_;
  std::vector<std::vector<TokenLogprob>> top_;  // Each row's top logprobs, and its named ones.
};

void bind_draws(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_sequences(nb::module_& module);

}  // namespace tokendraw::python
