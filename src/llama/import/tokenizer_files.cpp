#include "llama/import/tokenizer_files.h"

#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>

#include "llama/import/sentencepiece.h"

namespace tokendraw::llama {
namespace {

// These files hold no steps: the tokenizer's class has those.
JsonValue from_vocab_and_merges(const Checkpoint& checkpoint) {
  nlohmann::json tokenizer;
  tokenizer["pre_tokenizer"]["type"] = "ByteLevel";
  nlohmann::json& model = tokenizer["model"];
  checkpoint.json("vocab.json").for_each_field([&](const std::string& name, const JsonValue& id) {
    model["vocab"][name] = id.integer(0, INT32_MAX);
  });
  nlohmann::json& merges = model["merges"] = nlohmann::json::array();
  std::istringstream lines(read_text(checkpoint.require("merges.txt")));
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty() && !line.starts_with("#version")) merges.push_back(line);
  }
  return {std::move(tokenizer), "vocab.json and merges.txt"};
}

}  // namespace

TokenizerFiles read_tokenizer_files(const Checkpoint& checkpoint) {
  TokenizerFiles files{.model_config = checkpoint.json("config.json"),
                       .config = checkpoint.optional_json("tokenizer_config.json"),
                       .special_tokens = checkpoint.optional_json("special_tokens_map.json"),
                       .added_tokens = checkpoint.optional_json("added_tokens.json")};
  if (checkpoint.find("tokenizer.json")) {
    files.origin = "tokenizer.json";
    files.tokenizer = checkpoint.json(files.origin);
  } else if (const auto file = checkpoint.find("tokenizer.model")) {
    files.origin = "tokenizer.model";
    files.tokenizer = read_sentencepiece(read_file(*file));
  } else if (checkpoint.find("vocab.json")) {
    files.origin = "vocab.json";
    files.tokenizer = from_vocab_and_merges(checkpoint);
  } else {
    throw std::runtime_error(
        "tokenizer.json is missing, and so are tokenizer.model and vocab.json");
  }
  return files;
}

}  // namespace tokendraw::llama
