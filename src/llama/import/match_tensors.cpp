#include <set>
#include <stdexcept>

#include "llama/import/architecture.h"

namespace tokendraw::llama {
namespace {

// Tied embeddings may lie in a file once under two names, which gives at most 2.
constexpr std::uint64_t kMostTensorBytesPerFileByte = 4;

std::string to_string(const TensorShape& shape) {
  std::string text;
  for (const std::int64_t length : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(length);
  return "[" + text.substr(0, 100) + "]";
}

// Older checkpoints hold causal masks and rotary frequencies, which follow from the config.
bool is_derived(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with("rotary_emb.inv_freq");
}

[[noreturn]] void refuse_tensor(const std::string& name, const std::string& problem) {
  throw std::runtime_error("the tensor " + name + " " + problem);
}

// The classes that wrap a language model each add to the front of its tensors' names.
std::string bare_name(std::string_view name) {
  for (;;) {
    const std::string_view first = name.substr(0, name.find('.') + 1);
    if (first != "model." && first != "language_model." && first != "text_model." &&
        first != "transformer.") {
      return std::string(name);
    }
    name.remove_prefix(first.size());
  }
}

// "layers.3" or "lm_head".
std::string module_of(const std::string& name) {
  const std::size_t dot = name.find('.');
  const bool is_layer = name.starts_with("layers.") || name.starts_with("h.");
  return name.substr(0, is_layer ? name.find('.', dot + 1) : dot);
}

void check_tensor(const TensorRule& rule) {
  if (!rule.stored.is_float()) {
    refuse_tensor(rule.source, "has the type " + rule.stored.dtype +
                                   ", which is not supported: only F64, F32, F16, BF16");
  }
  if (rule.stored.shape != rule.shape) {
    refuse_tensor(rule.source, "has the shape " + to_string(rule.stored.shape) +
                                   ", but config.json implies " + to_string(rule.shape));
  }
}

// PyTorch's tensors may share one storage, while the import holds each of them in full.
void check_total_size(const std::vector<TensorRule>& rules) {
  std::set<std::filesystem::path> files;
  std::set<std::string_view> sources;
  std::uint64_t file_bytes = 0, tensor_bytes = 0;
  for (const TensorRule& rule : rules) {
    const StoredTensor& tensor = rule.stored;
    if (files.insert(tensor.file).second) file_bytes += std::filesystem::file_size(tensor.file);
    if (sources.insert(rule.source).second) tensor_bytes += tensor.bytes;
  }
  if (tensor_bytes > kMostTensorBytesPerFileByte * file_bytes) {
    throw std::runtime_error("the tensors share their storage, and take over " +
                             std::to_string(kMostTensorBytesPerFileByte) +
                             " times the size of their files");
  }
}

}  // namespace

void match_tensors(const StoredTensors& stored, Architecture& architecture) {
  std::map<std::string, std::string> full_names;
  for (const auto& [name, tensor] : stored) {
    const auto [entry, is_new] = full_names.emplace(bare_name(name), name);
    if (!is_new) refuse_tensor(name, "is there as " + entry->second + " too");
  }
  std::vector<TensorRule>& rules = architecture.tensors;
  std::set<std::string> modules, known;
  for (const TensorRule& rule : rules) {
    modules.insert(module_of(rule.source));
    known.insert(rule.source);
  }

  // Either of two tied matrices may be the one saved. libllama ties them if it finds no output.
  std::string &input = rules.front().source, &output = rules.back().source;
  if (architecture.tied_embeddings &&
      !(full_names.contains(input) && full_names.contains(output))) {
    if (full_names.contains(output)) input = output;
    output = input;
    if (!architecture.needs_output) rules.pop_back();
  }
  for (TensorRule& rule : rules) {
    const auto entry = full_names.find(rule.source);
    if (entry == full_names.end()) {
      const bool is_output = rule.source == "lm_head.weight";
      refuse_tensor((is_output ? "" : architecture.prefix) + rule.source, "is missing");
    }
    rule.source = entry->second;
    rule.stored = stored.at(rule.source);
    check_tensor(rule);
  }
  check_total_size(rules);
  // Other modules, such as a vision tower or a value head, take no part in the logits.
  for (const auto& [bare, name] : full_names) {
    if (!known.contains(bare) && modules.contains(module_of(bare)) && !is_derived(name)) {
      refuse_tensor(name, "is no part of the model that config.json describes");
    }
  }
}

}  // namespace tokendraw::llama
