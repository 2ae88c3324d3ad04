// Triton's preprocessing and postprocessing models, which need only the tokenizer.
#pragma once

#include "server/triton/messages.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw::server::triton {

InferResponse preprocess(const InferRequest& request, const std::vector<Fields>& rows,
                         const Tokenizer& tokenizer, std::size_t vocab_size);

InferResponse postprocess(const InferRequest& request, const std::vector<Fields>& rows,
                          const Tokenizer& tokenizer);

}  // namespace tokendraw::server::triton
