// A config.json in libllama's terms: the GGUF file's metadata, and a rule for each of its tensors.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "llama/gguf/metadata.h"
#include "llama/import/json_value.h"
#include "llama/import/stored_tensor.h"

namespace tokendraw::llama {

inline constexpr std::int64_t kMaxLayers = 511;  // libllama asserts fewer than 512.
inline constexpr std::int64_t kMaxWidth = 1 << 20;
inline constexpr std::int64_t kMaxPositions = 1 << 30;

// How a tensor of the GGUF file is made from one of the checkpoint.
struct TensorRule {
  std::string source;  // Its name in the checkpoint, without a prefix such as "model.".
  std::string target;  // Its name in the GGUF file.
  TensorShape shape;   // In the checkpoint.
  bool transposed = false;
  // If not 0, the rows of each head of this size go from halves to pairs, as libllama rotates them.
  std::int64_t rotary_head = 0;
  // If part_rows is not 0, the source is several matrices in one, and these rows are taken.
  std::int64_t first_row = 0;
  std::int64_t part_rows = 0;
  // A value x becomes (x + offset) * scale.
  float offset = 0;
  float scale = 1;
  bool stays_f32 = false;
  StoredTensor stored;  // Set by match_tensors().

  std::int64_t rows() const { return part_rows != 0 ? part_rows : shape[0]; }

  // As StoredTensor::read, within the part, and with the offset and the scale.
  void read(std::int64_t first, std::span<float> values) const;
};

struct Architecture {
  Metadata metadata;
  std::int64_t vocab_size = 0;
  std::string prefix;  // What transformers puts before a tensor's name.
  bool tied_embeddings = false;
  bool needs_output = false;        // In the GGUF file, even if it is tied.
  bool guards_f16 = false;          // See choose_type().
  std::vector<TensorRule> tensors;  // The embeddings first, and the output layer last.
  std::map<std::string, std::vector<float>> constants;  // Tensors that follow from the config.

  // Adds a layer's weight, and its bias if it has one. The rule's names are the layer's.
  void add(const TensorRule& layer, bool has_bias = false);
};

// Throws std::runtime_error, which names the field, unless libllama computes this model exactly.
Architecture read_architecture(const JsonValue& config);

// Finds each rule's tensor. Throws if one is missing or of the wrong shape or type, if a layer has
// one more, or if together they are far larger than their files.
void match_tensors(const StoredTensors& stored, Architecture& architecture);

}  // namespace tokendraw::llama
