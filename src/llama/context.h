// A libllama context whose cache grows, with C++ errors. It keeps no account of the sequences in
// it: SequenceCache does, and checks every call first.
#pragma once

#include <llama.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "llama/passes.h"
#include "tokendraw/model.h"

namespace tokendraw::llama {

// Of a sequence's state: all of it, or only its sliding window and its recurrent state.
enum class Part : llama_state_seq_flags {
  whole = LLAMA_STATE_SEQ_FLAGS_NONE,
  checkpoint = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY,
};

class Context {
 public:
  // `params` are of the first cache, which may grow to `most_cells`. `weights` must outlive this.
  // Throws std::runtime_error, as every method may.
  Context(llama_model* weights, const llama_context_params& params, std::size_t most_cells);

  llama_context* get() const { return context_.get(); }
  std::size_t cells() const { return llama_n_ctx(get()); }

  // Doubles the cells and keeps their content. False if they are at their limit.
  bool grow();

  // Runs the tokens of `batch` that `pass` names. False, with nothing changed, if they do not fit.
  // If there is room, `padding` more tokens follow the last for this pass alone: see passes.h.
  // `images` is empty, or has an entry for each token. A pass is all text, or all of one tile.
  bool process(std::span<const BatchToken> batch, std::span<const ImageToken* const> images,
               const Pass& pass, bool is_causal, std::size_t padding = 0);

  // Shares the cells from `begin` up to `end`. Recurrent state goes with them, whatever the range.
  void copy(SequenceId from, SequenceId to, std::size_t begin, std::size_t end);

  // Of a part that includes the last token, this fails while there is recurrent state.
  void remove(SequenceId sequence, std::size_t begin, std::size_t end = INT32_MAX);
  void clear(SequenceId sequence);

  // The positions that every layer holds, or -1.
  llama_pos first_position(SequenceId sequence) const;
  llama_pos last_position(SequenceId sequence) const;

  // In libllama's format.
  std::string state_of(SequenceId sequence, Part part);

  // Replaces that part of a sequence. If it does not fit, or is no state, the part is left empty.
  bool try_load(SequenceId to, std::string_view state, Part part);

  // The same, but tries again for as long as `make_room` returns true, and then throws.
  void load(SequenceId to, std::string_view state, Part part,
            const std::function<bool()>& make_room);

 private:
  using Handle = std::unique_ptr<llama_context, void (*)(llama_context*)>;

  llama_memory_t memory() const { return llama_get_memory(get()); }
  Handle make_handle(const llama_context_params& params) const;
  void move_to(const llama_context_params& params);
  void add_sequences(SequenceId last);
  bool has(SequenceId sequence) const { return static_cast<std::size_t>(sequence) < ids_.size(); }
  bool add_to_batch(const BatchToken& token, const ImageToken* image);
  void line_up(std::span<const BatchToken> batch, const Pass& pass);

  llama_model* weights_;
  llama_context_params params_;
  const std::size_t most_cells_;
  const bool lines_up_;  // If so, libllama's last id is a spare.
  Handle context_;
  std::unique_ptr<llama_batch_ext, void (*)(llama_batch_ext*)> batch_;  // Belongs to `context_`.
  std::vector<llama_seq_id> ids_;                                       // Of each sequence.

  // A pass's logits lie in its context, which has to last until the next, though the cache moves.
  bool has_logits_ = false;
  Handle with_logits_{nullptr, llama_free};
};

}  // namespace tokendraw::llama
