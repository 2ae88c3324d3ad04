// A model of Llama's kind, as its config describes it: every family but GPT-2.
#pragma once

#include <vector>

#include "llama/import/architecture.h"
#include "llama/import/family.h"
#include "llama/import/rope.h"

namespace tokendraw::llama {

struct Decoder {
  std::int64_t layers = 0;
  std::int64_t width = 0;
  std::int64_t inner = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_size = 0;
  bool has_qkv_bias = false;
  bool has_out_bias = false;
  bool has_mlp_bias = false;
  Rope rope;
  std::vector<std::int32_t> rotates;  // 1 or 0 for each layer.
  std::vector<std::int32_t> slides;   // Likewise.
  std::int64_t window = 0;            // 0 if no layer slides.
};

// These throw std::runtime_error, which names the field.
Decoder read_decoder(const TextModel& text);
// Sets the metadata and lists the tensors, but for the output layer.
void write_decoder(const TextModel& text, Decoder decoder, Architecture& model);

}  // namespace tokendraw::llama
