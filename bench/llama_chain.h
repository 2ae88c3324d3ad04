#pragma once

#include <llama-cpp.h>

#include <cmath>
#include <vector>

#include "params/filter_table.h"
#include "tokendraw/sampler.h"

namespace tokendraw::bench {

// libllama's samplers for the same distribution, in the order that is quickest for them: the
// filters that can come before the temperature do.
class LlamaChain {
 public:
  explicit LlamaChain(const RowParams& params)
      : chain_(llama_sampler_chain_init(llama_sampler_chain_default_params())) {
    const auto add = [&](llama_sampler* link) { llama_sampler_chain_add(chain_.get(), link); };
    if (is_greedy(params.filters)) {
      add(llama_sampler_init_greedy());
      return;
    }
    if (params.filters.top_k > 0) add(llama_sampler_init_top_k(params.filters.top_k));
    if (params.filters.min_p > 0)
      add(llama_sampler_init_min_p(std::pow(params.filters.min_p, params.filters.temperature), 1));
    add(llama_sampler_init_temp(params.filters.temperature));
    if (params.filters.top_p < 1) add(llama_sampler_init_top_p(params.filters.top_p, 1));
    add(llama_sampler_init_dist(1));
  }

  // What llama_sampler_sample does for each row, with the candidates' memory reused.
  void sample(const LogitsView& logits) {
    candidates_.resize(logits.vocab_size);
    for (std::size_t row = 0; row < logits.rows; ++row) {
      const auto* values = static_cast<const float*>(logits.row(row));
      for (std::size_t id = 0; id < logits.vocab_size; ++id) {
        candidates_[id] = {static_cast<llama_token>(id), values[id], 0};
      }
      llama_token_data_array array{candidates_.data(), candidates_.size(), -1, false};
      llama_sampler_apply(chain_.get(), &array);
    }
  }

 private:
  llama_sampler_ptr chain_;
  std::vector<llama_token_data> candidates_;
};

}  // namespace tokendraw::bench
