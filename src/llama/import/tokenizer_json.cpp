#include "llama/import/tokenizer_json.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <stdexcept>

#include "llama/import/family.h"
#include "llama/import/tokenizer_steps.h"
#include "tokenizer/bpe_tokenizer.h"

namespace tokendraw::llama {
namespace {

constexpr std::size_t kMaxTokenBytes = 4096;

// Gathers the tokens, which up to four files list.
class TokenTable {
 public:
  TokenTable(bpe::Vocabulary& vocabulary, std::int64_t rows)
      : vocabulary_(vocabulary), rows_(rows) {}

  void add_plain(const std::string& name, const JsonValue& id) {
    if (id.integer(0, INT32_MAX) >= rows_) id.fail("is beyond config.json's vocab_size");
    put(name, static_cast<TokenId>(id.integer(0, INT32_MAX)), id);
  }

  // A token beyond the embeddings, such as padding added for training, cannot reach the model.
  void add_listed(const JsonValue& token, std::int64_t id) {
    if (id >= rows_) return;
    put(token["content"].text(), static_cast<TokenId>(id), token);
    mark_added(static_cast<TokenId>(id), token, token["special"].flag_or(false));
  }

  // added_tokens.json gives only a name and an id. Its token is special if it is named too.
  void add_bare(const std::string& name, const JsonValue& field) {
    const std::int64_t id = field.integer(0, INT32_MAX);
    if (id >= rows_ || added_.contains(static_cast<TokenId>(id))) return;
    put(name, static_cast<TokenId>(id), field);
    bare_.push_back(static_cast<TokenId>(id));
  }

  // A token that is named, as in additional_special_tokens, is special unless a list has it.
  std::optional<TokenId> add_named(const JsonValue& token, const std::string& fallback = {}) {
    const std::string name = token.is_object() ? token["content"].text() : token.text_or(fallback);
    if (name.empty()) return std::nullopt;
    if (!find(name)) {
      if (std::ssize(vocabulary_.tokens) >= rows_) return std::nullopt;
      put(name, static_cast<TokenId>(vocabulary_.tokens.size()), token);
    }
    const TokenId id = *find(name);
    if (!added_.contains(id)) mark_added(id, token.is_object() ? token : JsonValue(), true);
    return id;
  }

  // One that has a role, such as bos_token, is special whatever a list says.
  std::optional<TokenId> add_role(const JsonValue& token, const std::string& fallback) {
    const std::optional<TokenId> id = add_named(token, fallback);
    if (id) vocabulary_.types[*id] = bpe::TokenType::control;
    return id;
  }

  std::optional<TokenId> find(const std::string& name) const {
    const auto entry = ids_.find(name);
    return entry == ids_.end() ? std::nullopt : std::optional(entry->second);
  }

  void finish() {
    for (const TokenId id : bare_) {
      if (!added_.contains(id)) mark_added(id, JsonValue(), false);
    }
    for (const auto& [id, token] : added_) vocabulary_.added.push_back(token);
  }

 private:
  void put(const std::string& name, TokenId id, const JsonValue& place) {
    if (name.empty() || name.size() > kMaxTokenBytes || name.find('\0') != std::string::npos) {
      place.refuse("tokens of 1 to 4096 bytes without NUL");
    }
    if (id >= std::ssize(vocabulary_.tokens)) {
      vocabulary_.tokens.resize(id + 1);
      vocabulary_.types.resize(id + 1, bpe::TokenType::unused);
    }
    std::string& token = vocabulary_.tokens[id];
    if ((!token.empty() && token != name) || ids_.emplace(name, id).first->second != id) {
      place.fail("conflicts with another token's name or id");
    }
    token = name;
    vocabulary_.types[id] = bpe::TokenType::normal;
  }

  void mark_added(TokenId id, const JsonValue& token, bool is_special) {
    if (token["single_word"].flag_or(false)) token["single_word"].refuse();
    vocabulary_.types[id] = is_special ? bpe::TokenType::control : bpe::TokenType::user_defined;
    added_[id] = {id, token["lstrip"].flag_or(false), token["rstrip"].flag_or(false),
                  token["normalized"].flag_or(!is_special)};
  }

  bpe::Vocabulary& vocabulary_;
  std::int64_t rows_;
  std::map<std::string, TokenId> ids_;
  std::map<TokenId, bpe::AddedToken> added_;
  std::vector<TokenId> bare_;
};

void read_listed_tokens(const TokenizerFiles& files, TokenTable& table) {
  files.tokenizer["model"]["vocab"].for_each_field(
      [&](const std::string& name, const JsonValue& id) { table.add_plain(name, id); });
  files.tokenizer["added_tokens"].for_each_item(
      [&](const JsonValue& token) { table.add_listed(token, token["id"].integer(0, INT32_MAX)); });
  files.config["added_tokens_decoder"].for_each_field(
      [&](const std::string& key, const JsonValue& token) {
        std::uint32_t id = 0;
        const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
        if (error != std::errc() || end != key.data() + key.size()) token.fail("is not an id");
        table.add_listed(token, id);
      });
  if (files.config["added_tokens_decoder"] || files.origin == "tokenizer.json") return;
  files.added_tokens.for_each_field(
      [&](const std::string& name, const JsonValue& id) { table.add_bare(name, id); });
}

void read_named_tokens(const TokenizerFiles& files, TokenTable& table, TokenizerInfo& info) {
  // special_tokens_map.json counts only in checkpoints from before added_tokens_decoder.
  const auto file_with = [&](const char* role) -> const JsonValue& {
    const bool is_old = !files.config["added_tokens_decoder"] && files.special_tokens.has_key(role);
    return is_old ? files.special_tokens : files.config;
  };
  const auto add = [&](const char* role, std::string fallback) {
    if (fallback.empty()) fallback = files.tokenizer["roles"][role].text_or("");
    return table.add_role(file_with(role)[role], file_with(role).has_key(role) ? "" : fallback);
  };
  struct Defaults {
    const char *bos = "", *eos = "", *unk = "", *pad = "", *mask = "";
  } defaults;
  const char* const end_of_text = "<|endoftext|>";
  const TokenizerClass kind = tokenizer_class(files);
  if (kind == TokenizerClass::gpt2) defaults = {end_of_text, end_of_text, end_of_text};
  if (kind == TokenizerClass::qwen2) defaults = {"", end_of_text, end_of_text};
  if (kind == TokenizerClass::llama) defaults = {"<s>", "</s>", "<unk>"};
  if (kind == TokenizerClass::gemma) defaults = {"<bos>", "<eos>", "<unk>", "<pad>", "<mask>"};
  info.bos_id = add("bos_token", defaults.bos);
  info.eos_id = add("eos_token", defaults.eos);
  add("unk_token", defaults.unk);
  add("sep_token", "");
  add("pad_token", defaults.pad);
  add("cls_token", "");
  add("mask_token", defaults.mask);
  for (const char* role : {"additional_special_tokens", "extra_special_tokens"}) {
    const JsonValue list = file_with(role)[role];
    if (list.is_object()) {
      list.for_each_field([&](const std::string&, const JsonValue& t) { table.add_named(t); });
    } else {
      list.for_each_item([&](const JsonValue& token) { table.add_named(token); });
    }
  }
}

void read_byte_tokens(const TokenizerFiles& files, const TokenTable& table,
                      bpe::Vocabulary& vocabulary) {
  const JsonValue model = files.tokenizer["model"];
  const bool drops_unknown = tokenizer_class(files) != TokenizerClass::from_file ||
                             (!model["unk_token"] && !model["byte_fallback"].flag_or(false));
  for (int byte = 0; byte < 256; ++byte) {
    const std::string name = bpe::byte_token(byte, vocabulary.byte_level);
    const auto id = table.find(name);
    if (!id && !(vocabulary.byte_level && drops_unknown)) {
      model["vocab"].fail("lacks the byte token " + name);
    }
    if (id && !vocabulary.byte_level) vocabulary.types[*id] = bpe::TokenType::byte;
  }
}

// tokenizers saved a merge as "LEFT RIGHT" until 0.20, and saves it as a pair since.
void add_merge(const JsonValue& merge, bpe::Vocabulary& vocabulary) {
  std::string text = merge.is_text() ? merge.text() : merge.at(0).text() + " " + merge.at(1).text();
  if (std::ranges::count(text, ' ') == 1) return vocabulary.merges.push_back(std::move(text));
  // A pair with a space in it never applies, since spaces are replaced before any merging.
  if (merge.is_text()) merge.refuse("two tokens without spaces");
}

// Without a tokenizer.json and its post-processor, these settings count.
void read_added_ends(const JsonValue& config, bpe::Vocabulary& vocabulary) {
  const TokenizerInfo& info = vocabulary.info;
  if (info.bos_id && config["add_bos_token"].flag_or(false)) vocabulary.before = {*info.bos_id};
  if (info.eos_id && config["add_eos_token"].flag_or(false)) vocabulary.after = {*info.eos_id};
}

std::string read_chat_template(const Checkpoint& checkpoint, const JsonValue& config) {
  if (const auto file = checkpoint.find("chat_template.jinja")) return read_text(*file);
  JsonValue source = config["chat_template"];
  // A multimodal checkpoint's processor may be the only one to have it.
  if (!source) source = checkpoint.optional_json("chat_template.json")["chat_template"];
  if (!source.is_array()) return source.text_or("");
  std::string found;
  source.for_each_item([&](const JsonValue& named) {
    if (named["name"].text() == "default") found = named["template"].text();
  });
  return found;
}

// The tokenizer's own EOS, and generation_config.json's, or without those config.json's.
std::vector<TokenId> read_eos_ids(const Checkpoint& checkpoint, const JsonValue& model_config,
                                  const bpe::Vocabulary& vocabulary) {
  JsonValue listed = checkpoint.optional_json("generation_config.json")["eos_token_id"];
  if (!listed) listed = model_config["eos_token_id"];
  if (!listed) listed = find_text_model(model_config).config["eos_token_id"];
  std::vector<TokenId> ids;
  if (vocabulary.info.eos_id) ids.push_back(*vocabulary.info.eos_id);
  const auto add = [&](const JsonValue& value) {
    const std::int64_t id = value.integer(INT32_MIN, INT32_MAX);
    // An id that the tokenizer lacks is never drawn.
    if (id < 0 || id >= std::ssize(vocabulary.types)) return;
    if (vocabulary.types[id] != bpe::TokenType::unused) ids.push_back(static_cast<TokenId>(id));
  };
  if (listed.is_array()) {
    listed.for_each_item(add);
  } else if (listed) {
    add(listed);
  }
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

}  // namespace

bpe::Vocabulary read_tokenizer(const Checkpoint& checkpoint, std::int64_t rows) {
  const TokenizerFiles files = read_tokenizer_files(checkpoint);
  const JsonValue model = files.tokenizer["model"];
  if (model["type"].text_or("BPE") != "BPE") model["type"].refuse("BPE");
  if (!model["merges"]) model["merges"].fail("is missing");

  bpe::Vocabulary vocabulary;
  read_steps(files, vocabulary);
  TokenTable table(vocabulary, rows);
  read_listed_tokens(files, table);
  read_named_tokens(files, table, vocabulary.info);
  read_byte_tokens(files, table, vocabulary);
  table.finish();
  if (files.origin != "tokenizer.json") read_added_ends(files.config, vocabulary);
  model["merges"].for_each_item([&](const JsonValue& merge) { add_merge(merge, vocabulary); });
  try {
    bpe::make_tokenizer(vocabulary);
  } catch (const std::exception& error) {
    throw std::runtime_error(files.origin + " is damaged: " + error.what());
  }
  vocabulary.info.chat_template = read_chat_template(checkpoint, files.config);
  vocabulary.info.eos_ids = read_eos_ids(checkpoint, files.model_config, vocabulary);
  return vocabulary;
}

}  // namespace tokendraw::llama
