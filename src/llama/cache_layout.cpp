#include "llama/cache_layout.h"

#include <array>
#include <stdexcept>

#include "llama/runtime.h"

namespace tokendraw::llama {
namespace {

// The state of one token starts with this much description and no computed number. Among it is
// whether values are transposed, which follows from the back end that libllama chose.
constexpr std::size_t kStateHeadBytes = 40;

}  // namespace

CacheLayout measure_layout(Context& context) {
  const llama_model* model = llama_get_model(context.get());
  CacheLayout layout{
      .is_recurrent = llama_model_is_recurrent(model) || llama_model_is_hybrid(model),
      .no_state = context.state_of(0, Part::checkpoint)};
  const std::array<BatchToken, 3> batch{
      {{.sequence = 0}, {.sequence = 1}, {.position = 1, .sequence = 1, .wants_logits = true}}};
  if (!on_temporary_thread([&] { return context.process(batch, {}, {0, 1, 2}, true); })) {
    throw std::runtime_error("the cache is not empty");
  }

  const std::string one = context.state_of(0, Part::whole);
  const std::string checkpoint = context.state_of(0, Part::checkpoint);
  const std::size_t token_bytes = context.state_of(1, Part::whole).size() - one.size();
  layout.format = {.identity = one.substr(0, kStateHeadBytes),
                   .fixed_bytes = one.size() - token_bytes,
                   .token_bytes = token_bytes};
  // A cache that is all of one kind gives all of its state as a checkpoint.
  if (checkpoint.size() < one.size()) {
    StateFormat& format = layout.format;
    format.window_token_bytes = context.state_of(1, Part::checkpoint).size() - checkpoint.size();
    format.token_bytes -= format.window_token_bytes;
    if (format.window_token_bytes > 0) {
      format.window = llama_model_n_swa(model);
      layout.least_window = checkpoint;
    }
  }
  context.clear(0);
  context.clear(1);
  return layout;
}

}  // namespace tokendraw::llama
