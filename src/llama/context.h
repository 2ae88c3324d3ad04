// A libllama context whose KV cache grows, with C++ errors. It keeps no account of the sequences in
// it: LlamaModel does, and checks every call first.
#pragma once

#include <llama.h>

#include <memory>
#include <span>
#include <string>

#include "llama/context_plan.h"
#include "llama/passes.h"

namespace tokendraw::llama {

class Context {
 public:
  // Both must outlive this. Throws std::runtime_error, as every method may.
  Context(llama_model* weights, const ContextPlan& plan);

  llama_context* get() const { return context_.get(); }
  llama_memory_t memory() const { return llama_get_memory(get()); }

  // Doubles the cache and keeps its content, unless it has room for `enough` tokens or is at the
  // plan's limit. Returns whether it grew.
  bool grow(std::size_t enough = SIZE_MAX);

  // Runs the tokens of `batch` that `pass` names. False, with nothing changed, if they do not fit.
  bool process(std::span<const BatchToken> batch, const Pass& pass);

  // A sequence's keys and values, in libllama's format.
  std::string state_of(SequenceId sequence) const;

  // Fills an empty sequence from such a state. At most `cached` tokens are in the cache now.
  void load(SequenceId to, std::string_view state, std::size_t cached);

  void clear(SequenceId sequence) const { llama_memory_seq_rm(memory(), sequence, -1, -1); }

 private:
  using Handle = std::unique_ptr<llama_context, void (*)(llama_context*)>;

  Handle make_handle(std::size_t cache_tokens) const;

  llama_model* weights_;
  const ContextPlan& plan_;
  Handle context_;
  std::unique_ptr<llama_batch_ext, void (*)(llama_batch_ext*)> batch_;  // Belongs to `context_`.
};

}  // namespace tokendraw::llama
