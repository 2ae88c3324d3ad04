#include "llama/gguf/keys.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>
#include <utility>

namespace tokendraw::llama {
namespace {

const std::string kStandard = "tokenizer.ggml.";
const std::string kOwn = "tokendraw.tokenizer.";
const std::string kSampling = "tokendraw.sampling.";
const std::string kYarn = "tokendraw.yarn.";

// What a value of tokenizer.ggml.pre stands for.
struct PreTokenizer {
  std::string name;
  std::vector<std::string> splits;
  bool ignore_merges = false;
  bool nfc = false;
};
const std::vector<PreTokenizer> kPreTokenizers{
    {"gpt-2", {"gpt2"}},
    {"smollm", {"digit", "gpt2"}},
    {.name = "llama-bpe", .splits = {"llama3"}, .ignore_merges = true},
    {"dbrx", {"llama3"}},
    {"gpt-4o", {"o200k"}},
    {"refact", {"digit", "gpt2"}},
    {.name = "qwen2", .splits = {"qwen2"}, .nfc = true},
    {.name = "tekken", .splits = {"tekken"}, .ignore_merges = true},
};

constexpr int kStripsLeft = 1, kStripsRight = 2, kNormalized = 4;

// libllama merges SentencePiece tokens by score, so the first merge that makes one is its score.
void write_scores(const bpe::Vocabulary& vocabulary, Metadata& metadata) {
  std::unordered_map<std::string, float> ranks;
  for (std::string merge : vocabulary.merges) {
    std::erase(merge, ' ');
    ranks.try_emplace(std::move(merge), static_cast<float>(ranks.size()));
  }
  std::vector<float> scores;
  scores.reserve(vocabulary.tokens.size());
  for (const std::string& token : vocabulary.tokens) {
    const auto rank = ranks.find(token);
    scores.push_back(rank == ranks.end() ? -1e9F : -rank->second);
  }
  gguf_set_arr_data(metadata.get(), (kStandard + "scores").c_str(), GGUF_TYPE_FLOAT32,
                    scores.data(), scores.size());
}

void write_standard(const bpe::Vocabulary& vocabulary, Metadata& metadata) {
  auto pre = std::ranges::find_if(kPreTokenizers, [&](const PreTokenizer& known) {
    return known.splits == vocabulary.splits && known.ignore_merges == vocabulary.ignore_merges;
  });
  if (pre == kPreTokenizers.end()) {
    pre = std::ranges::find(kPreTokenizers, vocabulary.splits, &PreTokenizer::splits);
  }
  metadata.set_text(kStandard + "model", vocabulary.byte_level ? "gpt2" : "llama");
  metadata.set_text(kStandard + "pre", pre == kPreTokenizers.end() ? "default" : pre->name);
  metadata.set_texts(kStandard + "tokens", vocabulary.tokens);
  std::vector<std::int32_t> types;
  types.reserve(vocabulary.types.size());
  for (const bpe::TokenType type : vocabulary.types)
    types.push_back(static_cast<std::int32_t>(type));
  metadata.set_integers(kStandard + "token_type", types);
  metadata.set_texts(kStandard + "merges", vocabulary.merges);
  if (!vocabulary.byte_level) write_scores(vocabulary, metadata);

  const TokenizerInfo& info = vocabulary.info;
  if (info.bos_id) metadata.set_count(kStandard + "bos_token_id", *info.bos_id);
  if (info.eos_id) metadata.set_count(kStandard + "eos_token_id", *info.eos_id);
  metadata.set_flag(kStandard + "add_bos_token", info.bos_id && !vocabulary.before.empty());
  metadata.set_flag(kStandard + "add_eos_token", info.eos_id && !vocabulary.after.empty());
  metadata.set_flag(kStandard + "add_space_prefix",
                    vocabulary.space_prefix != bpe::SpacePrefix::never);
  if (!info.chat_template.empty()) metadata.set_text("tokenizer.chat_template", info.chat_template);
}

bpe::Vocabulary read_tokens(const Metadata& metadata) {
  bpe::Vocabulary vocabulary;
  vocabulary.byte_level = metadata.text(kStandard + "model") == "gpt2";
  vocabulary.tokens = metadata.texts(kStandard + "tokens");
  vocabulary.merges = metadata.texts(kStandard + "merges");
  vocabulary.types = read_token_types(metadata);
  if (vocabulary.types.empty())
    vocabulary.types.assign(vocabulary.tokens.size(), bpe::TokenType::normal);
  return vocabulary;
}

// Calls `visit` with each sampling value that a generation_config.json can set.
template <typename Params, typename Visitor>
void visit_sampling(Params& params, const Visitor& visit) {
  visit("temperature", params.temperature);
  visit("top_k", params.top_k);
  visit("top_p", params.top_p);
  visit("min_p", params.min_p);
  visit("repetition_penalty", params.repetition_penalty);
  visit("no_repeat_ngram_size", params.no_repeat_ngram_size);
}

// llama.cpp's converter writes these, and its programs take them as their defaults.
SamplingParams read_standard_sampling(const Metadata& metadata) {
  const auto number = [&](const char* name) {
    return metadata.number(std::string("general.sampling.") + name);
  };
  const auto count = [&](const char* name, double least) -> std::optional<std::int64_t> {
    const auto value = number(name);
    if (!value) return std::nullopt;
    return static_cast<std::int64_t>(std::clamp<double>(*value, least, INT32_MAX));
  };
  SamplingParams params;
  if (const auto temperature = number("temp")) params.temperature = std::max(*temperature, 0.0);
  params.top_k = count("top_k", 0);
  params.top_p = number("top_p");
  params.min_p = number("min_p");
  params.xtc_probability = number("xtc_probability");
  params.xtc_threshold = number("xtc_threshold");
  params.repetition_penalty = number("penalty_repeat");
  params.repeat_last_n = count("penalty_last_n", -1);
  return params;
}

}  // namespace

void write_vocabulary(bpe::Vocabulary vocabulary, std::size_t rows, Metadata& metadata) {
  vocabulary.tokens.resize(rows);
  vocabulary.types.resize(rows, bpe::TokenType::unused);
  for (std::size_t id = 0; id < rows; ++id) {
    if (vocabulary.types[id] == bpe::TokenType::unused) {
      vocabulary.tokens[id] = "[unused row " + std::to_string(id) + "]";
    }
  }
  write_standard(vocabulary, metadata);

  std::vector<std::int32_t> added;
  for (const bpe::AddedToken& token : vocabulary.added) {
    added.push_back(token.id);
    added.push_back((token.strips_left ? kStripsLeft : 0) |
                    (token.strips_right ? kStripsRight : 0) | (token.normalized ? kNormalized : 0));
  }
  metadata.set_integers(kOwn + "added", added);
  metadata.set_flag(kOwn + "nfc", vocabulary.nfc);
  metadata.set_flag(kOwn + "normalizes_spaces", vocabulary.normalizes_spaces);
  metadata.set_flag(kOwn + "ignore_merges", vocabulary.ignore_merges);
  metadata.set_count(kOwn + "space_prefix", static_cast<std::size_t>(vocabulary.space_prefix));
  metadata.set_texts(kOwn + "splits", vocabulary.splits);
  metadata.set_integers(kOwn + "before", vocabulary.before);
  metadata.set_integers(kOwn + "after", vocabulary.after);
  metadata.set_integers(kOwn + "eos_ids", vocabulary.info.eos_ids);
}

std::optional<bpe::Vocabulary> read_imported_vocabulary(const Metadata& metadata) {
  const auto space_prefix = metadata.count(kOwn + "space_prefix");
  if (!space_prefix) return std::nullopt;
  bpe::Vocabulary vocabulary = read_tokens(metadata);
  const std::vector<std::int32_t> added = metadata.integers(kOwn + "added");
  for (std::size_t i = 0; i + 1 < added.size(); i += 2) {
    const int flags = added[i + 1];
    vocabulary.added.push_back({added[i], (flags & kStripsLeft) != 0, (flags & kStripsRight) != 0,
                                (flags & kNormalized) != 0});
  }
  vocabulary.nfc = metadata.flag(kOwn + "nfc").value_or(false);
  vocabulary.normalizes_spaces = metadata.flag(kOwn + "normalizes_spaces").value_or(false);
  vocabulary.ignore_merges = metadata.flag(kOwn + "ignore_merges").value_or(false);
  vocabulary.space_prefix = static_cast<bpe::SpacePrefix>(*space_prefix);
  vocabulary.splits = metadata.texts(kOwn + "splits");
  if (vocabulary.splits.size() > bpe::kMaxSplits)
    throw std::runtime_error("too many pre-tokenizers");
  vocabulary.before = metadata.integers(kOwn + "before");
  vocabulary.after = metadata.integers(kOwn + "after");
  vocabulary.info.eos_ids = metadata.integers(kOwn + "eos_ids");
  vocabulary.info.bos_id = metadata.count(kStandard + "bos_token_id");
  vocabulary.info.eos_id = metadata.count(kStandard + "eos_token_id");
  vocabulary.info.chat_template = metadata.text("tokenizer.chat_template").value_or("");
  return vocabulary;
}

std::vector<bpe::TokenType> read_token_types(const Metadata& metadata) {
  std::vector<bpe::TokenType> types;
  for (const std::int32_t type : metadata.integers(kStandard + "token_type")) {
    types.push_back(static_cast<bpe::TokenType>(type));
  }
  return types;
}

bpe::TokenType promoted_type(bpe::TokenType in_file, llama_token_attr repaired) {
  using enum bpe::TokenType;
  if ((repaired & LLAMA_TOKEN_ATTR_CONTROL) != 0) return control;
  if (in_file == control || in_file == unknown) return in_file;
  return (repaired & LLAMA_TOKEN_ATTR_USER_DEFINED) != 0 ? user_defined : in_file;
}

std::optional<bpe::Vocabulary> read_standard_vocabulary(const Metadata& metadata,
                                                        const llama_vocab* loaded) {
  const auto pre = std::ranges::find(kPreTokenizers, metadata.text(kStandard + "pre").value_or(""),
                                     &PreTokenizer::name);
  if (pre == kPreTokenizers.end() || metadata.text(kStandard + "model") != "gpt2") {
    return std::nullopt;
  }
  bpe::Vocabulary vocabulary = read_tokens(metadata);
  vocabulary.splits = pre->splits;
  vocabulary.ignore_merges = pre->ignore_merges;
  vocabulary.nfc = pre->nfc;
  for (std::size_t id = 0; id < vocabulary.types.size(); ++id) {
    if (std::cmp_greater_equal(id, llama_vocab_n_tokens(loaded))) break;
    const llama_token_attr repaired = llama_vocab_get_attr(loaded, static_cast<TokenId>(id));
    bpe::TokenType& type = vocabulary.types[id];
    type = promoted_type(type, repaired);
    if (type == bpe::TokenType::control || type == bpe::TokenType::user_defined ||
        type == bpe::TokenType::unknown) {
      vocabulary.added.push_back({static_cast<TokenId>(id),
                                  (repaired & LLAMA_TOKEN_ATTR_LSTRIP) != 0,
                                  (repaired & LLAMA_TOKEN_ATTR_RSTRIP) != 0});
    }
  }
  return vocabulary;
}

void write_sampling(const SamplingParams& params, Metadata& metadata) {
  visit_sampling(params, [&](const char* name, const auto& value) {
    if (value) metadata.set_number(kSampling + name, static_cast<double>(*value));
  });
}

SamplingParams read_sampling(const Metadata& metadata) {
  SamplingParams params = read_standard_sampling(metadata);
  visit_sampling(params, [&]<typename T>(const char* name, std::optional<T>& value) {
    if (const auto number = metadata.number(kSampling + name)) value = static_cast<T>(*number);
  });
  return params;
}

void write_yarn_ramp(double beta_fast, double beta_slow, Metadata& metadata) {
  metadata.set_float(kYarn + "beta_fast", beta_fast);
  metadata.set_float(kYarn + "beta_slow", beta_slow);
}

void read_yarn_ramp(const Metadata& metadata, llama_context_params& params) {
  if (const auto beta = metadata.number(kYarn + "beta_fast")) params.yarn_beta_fast = *beta;
  if (const auto beta = metadata.number(kYarn + "beta_slow")) params.yarn_beta_slow = *beta;
}

}  // namespace tokendraw::llama
