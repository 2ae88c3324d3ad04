#include "llama/context.h"

#include <algorithm>

#include "llama/runtime.h"

namespace tokendraw::llama {

Context::Context(llama_model* weights, const ContextPlan& plan)
    : weights_(weights),
      plan_(plan),
      context_(make_handle(plan.params.n_ctx)),
      batch_(llama_batch_ext_init(get()), llama_batch_ext_free) {}

Context::Handle Context::make_handle(std::size_t cache_tokens) const {
  llama_context_params params = plan_.params;
  params.n_ctx = cache_tokens;
  Guard guard;
  Handle context(llama_init_from_model(weights_, params), llama_free);
  if (!context) {
    throw guard.error("cannot make a cache of " + std::to_string(cache_tokens) + " tokens");
  }
  if (llama_get_memory(context.get()) == nullptr) {
    throw std::runtime_error("the model is not supported: it does not generate text");
  }
  return context;
}

// libllama writes to all of a cache when it makes it, and scans all of it to share or truncate. So
// the cache starts small. It cannot be resized, so its state moves to a new context, where cells
// that were shared are shared still.
bool Context::grow(std::size_t enough) {
  const std::size_t size = llama_n_ctx(get());
  if (size >= std::min(enough, plan_.limits.cache_tokens)) return false;
  Guard guard;
  std::vector<std::uint8_t> state(llama_state_get_size(get()));
  if (llama_state_get_data(get(), state.data(), state.size()) == 0) {
    throw guard.error("cannot save the cache to enlarge it");
  }
  Handle larger = make_handle(std::min(plan_.limits.cache_tokens, 2 * size));
  if (llama_state_set_data(larger.get(), state.data(), state.size()) == 0) {
    throw guard.error("cannot enlarge the cache");
  }
  batch_.reset();
  context_ = std::move(larger);
  batch_.reset(llama_batch_ext_init(get()));
  return true;
}

bool Context::process(std::span<const BatchToken> batch, const Pass& pass) {
  constexpr std::int32_t kNoRoom = 1;
  Guard guard;
  llama_batch_ext_clear(batch_.get());
  for (const std::size_t place : pass) {
    const auto& [token, position, sequence, wants_logits] = batch[place];
    const std::int32_t index = llama_batch_ext_add_token(batch_.get(), sequence, token);
    if (index < 0 || !llama_batch_ext_set_pos(batch_.get(), index, &position) ||
        !llama_batch_ext_set_output_logits(batch_.get(), index, wants_logits)) {
      throw guard.error("libllama refused a token of the batch");
    }
  }
  const std::int32_t status = llama_process(get(), LLAMA_PROCESS_TYPE_DECODE, batch_.get());
  if (status != 0 && status != kNoRoom) throw guard.error("the forward pass failed");
  return status == 0;
}

std::string Context::state_of(SequenceId sequence) const {
  Guard guard;
  std::string state(llama_state_seq_get_size(get(), sequence), '\0');
  auto* bytes = reinterpret_cast<std::uint8_t*>(state.data());
  if (llama_state_seq_get_data(get(), bytes, state.size(), sequence) == 0) {
    throw guard.error("cannot save a sequence's state");
  }
  return state;
}

// libllama reports a full cache as it does a bad state, so the cache grows until it is surely not
// full. A load that fails may leave cells behind, as in a model with two caches.
void Context::load(SequenceId to, std::string_view state, std::size_t cached) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(state.data());
  for (;;) {
    Guard guard;
    if (llama_state_seq_set_data(get(), bytes, state.size(), to) == state.size()) return;
    clear(to);
    if (!grow(cached + state.size() / plan_.token_bytes + 1)) {
      throw guard.error("cannot restore a saved state");
    }
  }
}

}  // namespace tokendraw::llama
