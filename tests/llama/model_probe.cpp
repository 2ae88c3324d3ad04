// Exposes a loaded model to the Python tests: model_probe MODEL [OPTIONS]. It prints a line of JSON
// about the model, then answers each line of JSON on stdin with one.

#include <algorithm>
#include <csignal>
#include <iostream>
#include <nlohmann/json.hpp>

#include "tokendraw/load.h"

namespace {

using nlohmann::json;
using namespace tokendraw;

template <typename T>
json or_null(const std::optional<T>& value) {
  return value ? json(*value) : json();
}

LoadOptions options_from(const json& given, bool& imported) {
  LoadOptions options;
  options.dtype = given.value("dtype", "");
  options.revision = given.value("revision", "");
  options.cache_dtype = given.value("cache_dtype", "");
  options.threads = given.value("threads", 1);
  options.max_seq_len = given.value("max_seq_len", 0);
  options.cache_tokens = given.value("cache_tokens", 0);
  options.progress = [&imported, die_at = given.value("die_at", 2.0)](
                         std::string_view task, std::uint64_t done, std::uint64_t total) {
    imported = imported || task.starts_with("Importing");
    if (static_cast<double>(done) >= die_at * static_cast<double>(total)) std::raise(SIGKILL);
  };
  return options;
}

json describe(const LoadedModel& loaded, bool imported) {
  const TokenizerInfo& info = loaded.tokenizer->info();
  const ModelLimits& limits = loaded.model->limits();
  const SamplingParams& params = loaded.generation_config;
  json result;
  result["imported"] = imported;
  result["size"] = info.size;
  result["bos_id"] = or_null(info.bos_id);
  result["eos_id"] = or_null(info.eos_id);
  result["eos_ids"] = info.eos_ids;
  result["adds_space_prefix"] = info.adds_space_prefix;
  result["chat_template"] = info.chat_template;
  result["vocab_size"] = limits.vocab_size;
  result["max_seq_len"] = limits.max_seq_len;
  result["cache_tokens"] = limits.cache_tokens;
  result["max_sequences"] = limits.max_sequences;
  json& sampling = result["sampling"];
  sampling["temperature"] = or_null(params.temperature);
  sampling["top_k"] = or_null(params.top_k);
  sampling["top_p"] = or_null(params.top_p);
  sampling["repetition_penalty"] = or_null(params.repetition_penalty);
  sampling["min_p"] = or_null(params.min_p);
  sampling["xtc_probability"] = or_null(params.xtc_probability);
  sampling["xtc_threshold"] = or_null(params.xtc_threshold);
  sampling["repeat_last_n"] = or_null(params.repeat_last_n);
  return result;
}

// Each token is [id, position, sequence, wants_logits].
json forward(Model& model, const json& tokens, bool argmax) {
  std::vector<BatchToken> batch;
  for (const json& token : tokens) batch.push_back({token[0], token[1], token[2], token[3]});
  const std::optional<LogitsView> logits = model.forward(batch);
  if (!logits) return nullptr;
  json rows = json::array();
  for (std::size_t i = 0; i < logits->rows; ++i) {
    const auto* row = static_cast<const float*>(logits->row(i));
    const float* end = row + logits->vocab_size;
    rows.push_back(argmax ? json(std::max_element(row, end) - row) : json(std::vector(row, end)));
  }
  return rows;
}

json answer(const LoadedModel& loaded, const json& call) {
  const std::string name = call[0];
  if (name == "encode") {
    const std::string bytes =
        call[1].is_string() ? call[1].get<std::string>() : std::string(1, call[1].get<char>());
    return loaded.tokenizer->encode(bytes, call[2]);
  }
  if (name == "decode") {
    std::string text;
    for (const TokenId id : call[1]) {
      if (!call[2] || !loaded.tokenizer->is_special(id)) text += loaded.tokenizer->piece(id);
    }
    return text;
  }
  if (name == "forward" || name == "argmax")
    return forward(*loaded.model, call[1], name == "argmax");
  if (name == "identity") return std::hash<std::string>()(loaded.model->state_format().identity);
  if (name == "summary") return loaded.summary;
  if (name == "resumable") return loaded.model->resumable(call[1], call[2]);
  static std::string checkpoint;  // The last that was taken.
  if (name == "checkpoint") {
    checkpoint = loaded.model->checkpoint(call[1]);
  } else if (name == "resume") {
    loaded.model->resume(call[1], checkpoint);
  } else if (name == "share") {
    loaded.model->share(call[1], call[2], call[3]);
  } else {
    loaded.model->truncate(call[1], call[2]);
  }
  return nullptr;
}

void print(const char* key, json value) {
  json reply;
  reply[key] = std::move(value);
  std::cout << reply.dump(-1, ' ', false, json::error_handler_t::replace) << '\n' << std::flush;
}

}  // namespace

int main(int argc, char** argv) {
  LoadedModel loaded;
  try {
    bool imported = false;
    loaded = load_model(argv[1], options_from(json::parse(argc > 2 ? argv[2] : "{}"), imported));
    print("result", describe(loaded, imported));
  } catch (const std::runtime_error& error) {
    print("error", error.what());
    return 1;
  }
  for (std::string line; std::getline(std::cin, line);) {
    try {
      print("result", answer(loaded, json::parse(line)));
    } catch (const std::exception& error) {
      print("error", error.what());
    }
  }
}
