#include "llama/context.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "llama/runtime.h"

namespace tokendraw::llama {

Context::Context(llama_model* weights, const llama_context_params& params, std::size_t most_cells)
    : weights_(weights),
      params_(params),
      most_cells_(most_cells),
      lines_up_(llama_model_is_recurrent(weights)),
      context_(make_handle(params)),
      batch_(llama_batch_ext_init(get()), llama_batch_ext_free) {}

Context::Handle Context::make_handle(const llama_context_params& params) const {
  Guard guard;
  Handle context(llama_init_from_model(weights_, params), llama_free);
  if (!context) {
    throw guard.error("cannot make a cache of " + std::to_string(params.n_ctx) + " tokens in " +
                      std::to_string(params.n_seq_max) + " sequences");
  }
  if (llama_get_memory(context.get()) == nullptr) {
    throw std::runtime_error("the model is not supported: it does not generate text");
  }
  return context;
}

// libllama writes to all of a cache when it makes it, and scans all of it to share or truncate. So
// the cache starts small. It cannot be resized, so its state moves to a new context, where cells
// that were shared are shared still.
void Context::move_to(const llama_context_params& params) {
  Guard guard;
  std::vector<std::uint8_t> state(llama_state_get_size(get()));
  if (llama_state_get_data(get(), state.data(), state.size()) == 0) {
    throw guard.error("cannot save the cache to enlarge it");
  }
  Handle larger = make_handle(params);
  if (llama_state_set_data(larger.get(), state.data(), state.size()) == 0) {
    throw guard.error("cannot enlarge the cache");
  }
  batch_.reset();
  Handle smaller = std::exchange(context_, std::move(larger));
  if (std::exchange(has_logits_, false)) with_logits_ = std::move(smaller);
  batch_.reset(llama_batch_ext_init(get()));
  params_ = params;
}

bool Context::grow() {
  if (cells() >= most_cells_) return false;
  llama_context_params params = params_;
  params.n_ctx = std::min(most_cells_, 2 * cells());
  move_to(params);
  return true;
}

// Each sequence that libllama provides for costs a window or a recurrent state, so these grow too.
void Context::add_sequences(SequenceId last) {
  const std::uint32_t needed = last + (lines_up_ ? 2 : 1);
  if (needed > params_.n_seq_max) {
    llama_context_params params = params_;
    params.n_seq_max = std::bit_ceil(needed);
    move_to(params);
  }
  while (!has(last)) ids_.push_back(static_cast<llama_seq_id>(ids_.size()));
}

// In a model without attention, libllama runs sequences together only if their ids count up by one.
// So they swap ids, which moves no state.
void Context::line_up(std::span<const BatchToken> batch, const Pass& pass) {
  const auto spare = static_cast<llama_seq_id>(params_.n_seq_max - 1);
  llama_seq_id next = 0;
  for (const std::size_t place : pass) {
    llama_seq_id& id = ids_[batch[place].sequence];
    if (id < next) continue;
    if (id > next) {
      llama_memory_seq_cp(memory(), id, spare, -1, -1);
      llama_memory_seq_cp(memory(), next, id, -1, -1);
      llama_memory_seq_cp(memory(), spare, next, -1, -1);
      llama_memory_seq_rm(memory(), spare, -1, -1);
      std::swap(id, *std::ranges::find(ids_, next));
    }
    ++next;
  }
}

bool Context::add_to_batch(const BatchToken& token, const ImageToken* image) {
  std::array<llama_pos, 4> position{token.position};
  std::int32_t index = 0;
  if (image != nullptr) {
    position = {token.position, token.position + image->offset[0],
                token.position + image->offset[1]};
    const llama_embd embedding{image->embedding.data(), 1, image->embedding.size()};
    index = llama_batch_ext_add_embd(batch_.get(), ids_[token.sequence], embedding);
  } else {
    index = llama_batch_ext_add_token(batch_.get(), ids_[token.sequence], token.token);
  }
  return index >= 0 && llama_batch_ext_set_pos(batch_.get(), index, position.data()) &&
         llama_batch_ext_set_output_logits(batch_.get(), index, token.wants_logits);
}

bool Context::process(std::span<const BatchToken> batch, std::span<const ImageToken* const> images,
                      const Pass& pass, bool is_causal, std::size_t padding) {
  constexpr std::int32_t kNoRoom = 1;
  has_logits_ = false;
  with_logits_.reset();
  add_sequences(std::ranges::max(batch, {}, &BatchToken::sequence).sequence);
  Guard guard;
  if (lines_up_) line_up(batch, pass);
  llama_batch_ext_clear(batch_.get());
  const auto add = [&](const BatchToken& token, const ImageToken* image) {
    if (!add_to_batch(token, image)) {
      throw guard.error("libllama refused a token of the batch");
    }
  };
  for (const std::size_t place : pass) add(batch[place], images.empty() ? nullptr : images[place]);
  const BatchToken& last = batch[pass.back()];
  for (llama_pos i = 1; std::cmp_less_equal(i, padding); ++i) {
    add({last.token, last.position + i, last.sequence, false}, nullptr);
  }
  if (llama_get_causal_attn(get()) != is_causal) llama_set_causal_attn(get(), is_causal);
  const std::int32_t status = llama_process(get(), LLAMA_PROCESS_TYPE_DECODE, batch_.get());
  if (status != 0 && status != kNoRoom) throw guard.error("the forward pass failed");
  if (padding > 0 && status == kNoRoom) return process(batch, images, pass, is_causal);
  if (padding > 0) remove(last.sequence, last.position + 1);
  has_logits_ = status == 0;
  return has_logits_;
}

void Context::copy(SequenceId from, SequenceId to, std::size_t begin, std::size_t end) {
  add_sequences(std::max(from, to));
  llama_memory_seq_cp(memory(), ids_[from], ids_[to], static_cast<llama_pos>(begin),
                      static_cast<llama_pos>(end));
}

void Context::remove(SequenceId sequence, std::size_t begin, std::size_t end) {
  if (has(sequence) && !llama_memory_seq_rm(memory(), ids_[sequence], static_cast<llama_pos>(begin),
                                            static_cast<llama_pos>(end))) {
    throw std::runtime_error("libllama cannot cut this model's cache back");
  }
}

void Context::clear(SequenceId sequence) {
  if (has(sequence)) llama_memory_seq_rm(memory(), ids_[sequence], -1, -1);
}

llama_pos Context::first_position(SequenceId sequence) const {
  return has(sequence) ? llama_memory_seq_pos_min(memory(), ids_[sequence]) : -1;
}

llama_pos Context::last_position(SequenceId sequence) const {
  return has(sequence) ? llama_memory_seq_pos_max(memory(), ids_[sequence]) : -1;
}

std::string Context::state_of(SequenceId sequence, Part part) {
  add_sequences(sequence);
  const auto flags = static_cast<llama_state_seq_flags>(part);
  Guard guard;
  std::string state(llama_state_seq_get_size_ext(get(), ids_[sequence], flags), '\0');
  auto* bytes = reinterpret_cast<std::uint8_t*>(state.data());
  if (llama_state_seq_get_data_ext(get(), bytes, state.size(), ids_[sequence], flags) == 0) {
    throw guard.error("cannot save a sequence's state");
  }
  return state;
}

bool Context::try_load(SequenceId to, std::string_view state, Part part) {
  add_sequences(to);
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(state.data());
  if (llama_state_seq_set_data_ext(get(), bytes, state.size(), ids_[to],
                                   static_cast<llama_state_seq_flags>(part)) == state.size()) {
    return true;
  }
  if (part == Part::whole) clear(to);  // A model with two caches may have filled the first.
  return false;
}

// libllama reports a full cache as it does a bad state, so only `make_room` can tell them apart.
void Context::load(SequenceId to, std::string_view state, Part part,
                   const std::function<bool()>& make_room) {
  for (;;) {
    Guard guard;
    if (try_load(to, state, part)) return;
    if (!make_room()) throw guard.error("cannot restore a saved state");
  }
}

}  // namespace tokendraw::llama
