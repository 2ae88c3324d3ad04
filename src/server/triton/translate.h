// From a row's fields to the engine's request. Faults are InvalidRequest.
#pragma once

#include "server/triton/fields.h"
#include "tokendraw/explain.h"
#include "tokendraw/request.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw::server::triton {

// As upstream, stop words stay in the output.
inline const ParamSource kDefaults{"Triton default", {.include_stop_str_in_output = true}};
inline const ParamSource kLlmapiDefaults{"LLM API default", {.max_tokens = 32}};

// The parameters that the row sets, once Triton's own inputs are folded in and its placeholders are
// dropped. Those are what clients fill unused inputs with, such as a top_k of 0. The llmapi model
// has none: there a temperature of 1 asks for sampling.
SamplingParams row_params(const Fields& row, const Tokenizer& tokenizer,
                          bool has_placeholders = true);

// `params` are the row's, merged with the defaults.
Request row_request(Fields& row, SamplingParams params, bool is_batch, std::size_t vocab_size);

// Adds each bias word's weight to each of its tokens.
void add_word_biases(const Fields& row, const Tokenizer& tokenizer,
                     std::map<TokenId, double>& biases);

// Tokenizes, and names `input` in an error.
std::vector<TokenId> encode_input(const Tokenizer& tokenizer, std::string_view text,
                                  bool add_special_tokens, const char* input);

}  // namespace tokendraw::server::triton
