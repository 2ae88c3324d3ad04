#pragma once

#include <llama-cpp.h>

#include <cmath>
#include <vector>

#include "params/filter_table.h"
#include "tokendraw/params.h"
#include "tokendraw/sampler.h"

namespace tokendraw::bench {

// libllama's samplers for the penalties and DRY, without breakers. `context` stands for all tokens.
inline std::vector<llama_sampler_ptr> llama_penalties(const SamplingParams& params, int vocab_size,
                                                      int context) {
  const auto window = [&](auto last_n) {
    return last_n >= 0 ? static_cast<int>(*last_n) : context;
  };
  std::vector<llama_sampler_ptr> links;
  links.emplace_back(llama_sampler_init_penalties(
      vocab_size, window(params.repeat_last_n), params.repetition_penalty.value_or(1),
      params.frequency_penalty.value_or(0), params.presence_penalty.value_or(0)));
  links.emplace_back(llama_sampler_init_dry(
      nullptr, params.dry_multiplier.value_or(0), params.dry_base.value_or(1.75),
      params.dry_allowed_length.value_or(2), window(params.dry_penalty_last_n), nullptr, 0));
  return links;
}

// libllama's samplers for the same distribution, in the order that is quickest for them: the
// filters that can come before the temperature do.
class LlamaChain {
 public:
  explicit LlamaChain(const RowParams& params, std::vector<llama_sampler_ptr> first = {})
      : chain_(llama_sampler_chain_init(llama_sampler_chain_default_params())) {
    const auto add = [&](llama_sampler* link) { llama_sampler_chain_add(chain_.get(), link); };
    for (llama_sampler_ptr& link : first) add(link.release());
    if (is_greedy(params.filters)) {
      add(llama_sampler_init_greedy());
      return;
    }
    if (has_top_n_sigma(params.filters))
      add(llama_sampler_init_top_n_sigma(params.filters.top_n_sigma));
    if (params.filters.top_k > 0) add(llama_sampler_init_top_k(params.filters.top_k));
    if (params.filters.min_p > 0)
      add(llama_sampler_init_min_p(std::pow(params.filters.min_p, params.filters.temperature), 1));
    add(llama_sampler_init_temp(params.filters.temperature));
    if (params.filters.top_p < 1) add(llama_sampler_init_top_p(params.filters.top_p, 1));
    if (has_typical_p(params.filters)) add(llama_sampler_init_typical(params.filters.typical_p, 1));
    if (has_xtc(params.filters)) {
      add(llama_sampler_init_xtc(params.filters.xtc_probability, params.filters.xtc_threshold, 1,
                                 1));
    }
    add(llama_sampler_init_dist(1));
  }

  // What llama_sampler_sample does for a row, with the candidates' memory reused. Returns those
  // that the token was drawn from, with their probabilities.
  std::span<const llama_token_data> sample_row(const LogitsView& logits, std::size_t row) {
    candidates_.resize(logits.vocab_size);
    const auto* values = static_cast<const float*>(logits.row(row));
    for (std::size_t id = 0; id < logits.vocab_size; ++id) {
      candidates_[id] = {static_cast<llama_token>(id), values[id], 0};
    }
    llama_token_data_array array{candidates_.data(), candidates_.size(), -1, false};
    llama_sampler_apply(chain_.get(), &array);
    return {array.data, array.size};
  }

  void accept(TokenId token) { llama_sampler_accept(chain_.get(), token); }

  void sample(const LogitsView& logits) {
    for (std::size_t row = 0; row < logits.rows; ++row) sample_row(logits, row);
  }

 private:
  llama_sampler_ptr chain_;
  std::vector<llama_token_data> candidates_;
};

}  // namespace tokendraw::bench
