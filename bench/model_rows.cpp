#include "model_rows.h"

#include <algorithm>

#include "tokendraw/load.h"
#include "tokendraw/sampler.h"

namespace tokendraw::bench {

Rows model_rows(std::size_t count) {
  const LoadedModel loaded = load_model("HuggingFaceTB/SmolLM2-135M-Instruct");
  std::vector<BatchToken> batch;
  std::int32_t position = 0;
  for (const TokenId token : loaded.tokenizer->encode("The old lighthouse keeper", true)) {
    batch.push_back({token, position++});
  }

  Rows rows(count, loaded.model->limits().vocab_size);
  Sampler sampler;
  for (std::uint32_t step = 0; step < count; ++step) {
    batch.back().wants_logits = true;
    const LogitsView logits = loaded.model->forward(batch).value();
    std::copy_n(static_cast<const float*>(logits.data), logits.vocab_size, rows.row(step));
    const RowParams params{.filters = {.temperature = 0.8}, .seed = 1, .position = step};
    RowResult result;
    sampler.sample(logits, {&params, 1}, {&result, 1});
    batch = {{result.token, position++}};
  }
  return rows;
}

}  // namespace tokendraw::bench
