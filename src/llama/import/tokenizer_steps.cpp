#include "llama/import/tokenizer_steps.h"

#include <algorithm>
#include <stdexcept>

#include "llama/import/family.h"
#include "tokenizer/split_rules.h"

namespace tokendraw::llama {
namespace {

// A step, or the steps of a Sequence, whose list is under `key`.
std::vector<JsonValue> steps_of(const JsonValue& value, const std::string& key) {
  if (!value) return {};
  if (value["type"].text() != "Sequence") return {value};
  std::vector<JsonValue> steps;
  value[key].for_each_item([&](const JsonValue& step) { steps.push_back(step); });
  return steps;
}

bool is(const JsonValue& step, std::string_view type) { return step["type"].text() == type; }

bool is_byte_level(const JsonValue& tokenizer) {
  return std::ranges::any_of(steps_of(tokenizer["pre_tokenizer"], "pretokenizers"),
                             [](const JsonValue& step) { return is(step, "ByteLevel"); });
}

bool is_about_spaces(const JsonValue& step, std::string_view type) {
  return is(step, type) && step["pattern"]["String"].text_or("") == " ";
}

void read_normalizer(const JsonValue& normalizer, bpe::Vocabulary& vocabulary) {
  const std::vector<JsonValue> steps = steps_of(normalizer, "normalizers");
  if (!steps.empty() && !vocabulary.byte_level && is_about_spaces(steps.back(), "Replace") &&
      steps.back()["content"].text() == "▁") {
    if (steps.size() == 1) {
      vocabulary.normalizes_spaces = true;
      return;
    }
    if (steps.size() == 2 && is(steps[0], "Prepend") && steps[0]["prepend"].text() == "▁") {
      vocabulary.space_prefix = bpe::SpacePrefix::normalizer;
      return;
    }
  }
  for (const JsonValue& step : steps) {
    if (!is(step, "NFC")) step["type"].refuse("NFC, or SentencePiece's Prepend and Replace");
    vocabulary.nfc = true;
  }
}

std::string split_rule(const JsonValue& step) {
  if (is(step, "Digits")) return step["individual_digits"].flag_or(false) ? "digit" : "digits";
  if (!is(step, "Split")) step["type"].refuse("Split and Digits before ByteLevel");
  const JsonValue field = step["pattern"]["Regex"];
  std::string pattern;  // Some files have the line breaks themselves for their escapes.
  for (const char letter : field.text_or("")) {
    pattern += letter == '\r' ? "\\r" : letter == '\n' ? "\\n" : std::string(1, letter);
  }
  const auto* rule = std::ranges::find(bpe::kSplitRules, pattern, &bpe::SplitRule::pattern);
  if (rule == bpe::kSplitRules.end()) {
    field.refuse("those of GPT-2, GPT-4o, Llama 3, Qwen2 and Mistral");
  }
  // To remove all but the matches is to isolate them, if they leave nothing between them.
  const bool keeps_matches = step["behavior"].text() == "Removed" &&
                             step["invert"].flag_or(false) && !rule->name.starts_with("digit");
  if (!keeps_matches && step["behavior"].text() != "Isolated") step["behavior"].refuse("Isolated");
  return std::string(rule->name);
}

void read_byte_level(const JsonValue& pre_tokenizer, bpe::Vocabulary& vocabulary) {
  const std::vector<JsonValue> steps = steps_of(pre_tokenizer, "pretokenizers");
  if (steps.size() > bpe::kMaxSplits) pre_tokenizer.refuse("up to 4 steps");
  for (std::size_t i = 0; i + 1 < steps.size(); ++i) {
    vocabulary.splits.push_back(split_rule(steps[i]));
  }
  const JsonValue& last = steps.back();
  if (last["use_regex"].flag_or(true)) vocabulary.splits.emplace_back("gpt2");
  if (last["add_prefix_space"].flag_or(true)) {
    if (steps.size() > 1) last["add_prefix_space"].refuse("false after another step");
    vocabulary.space_prefix = bpe::SpacePrefix::always;
  }
}

void read_metaspace(const JsonValue& pre_tokenizer, bpe::Vocabulary& vocabulary) {
  const std::vector<JsonValue> steps = steps_of(pre_tokenizer, "pretokenizers");
  const bool is_in_normalizer =
      vocabulary.normalizes_spaces || vocabulary.space_prefix == bpe::SpacePrefix::normalizer;
  // Gemma splits at spaces, of which its normalizer has left none.
  const bool does_nothing =
      steps.empty() || (steps.size() == 1 && is_about_spaces(steps[0], "Split") &&
                        !steps[0]["invert"].flag_or(false));
  if (is_in_normalizer && does_nothing) return;
  for (const JsonValue& step : steps) {
    if (!is(step, "Metaspace")) step["type"].refuse("ByteLevel or Metaspace");
  }
  if (steps.size() != 1) pre_tokenizer.refuse("ByteLevel or one Metaspace");
  const JsonValue& step = steps[0];
  if (is_in_normalizer) step["type"].refuse("without a normalizer for spaces");
  if (step["replacement"].text() != "▁") step["replacement"].refuse("▁");
  if (step["split"].flag_or(true)) step["split"].refuse("false");
  const std::string scheme = step["prepend_scheme"].text_or("always");
  if (scheme == "first") {
    vocabulary.space_prefix = bpe::SpacePrefix::first;
  } else if (scheme == "always") {
    vocabulary.space_prefix = bpe::SpacePrefix::always;
  } else if (scheme != "never") {
    step["prepend_scheme"].refuse();
  }
}

void read_file_steps(const JsonValue& tokenizer, bpe::Vocabulary& vocabulary) {
  const JsonValue model = tokenizer["model"];
  if (model["dropout"] && model["dropout"].number() != 0) model["dropout"].refuse();
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].text_or("").empty()) model[affix].refuse();
  }
  vocabulary.ignore_merges = model["ignore_merges"].flag_or(false);
  read_normalizer(tokenizer["normalizer"], vocabulary);
  if (vocabulary.byte_level) return read_byte_level(tokenizer["pre_tokenizer"], vocabulary);
  read_metaspace(tokenizer["pre_tokenizer"], vocabulary);
  if (!model["byte_fallback"].flag_or(false)) model["byte_fallback"].refuse("true");
}

void read_post_processor(const JsonValue& processor, bpe::Vocabulary& vocabulary) {
  bool has_template = false;
  for (const JsonValue& step : steps_of(processor, "processors")) {
    if (is(step, "ByteLevel")) continue;  // It only trims offsets.
    if (!is(step, "TemplateProcessing") || has_template) {
      step["type"].refuse("ByteLevel and one TemplateProcessing");
    }
    has_template = true;
    int texts = 0;
    step["single"].for_each_item([&](const JsonValue& item) {
      if (item["Sequence"]) {
        ++texts;
        return;
      }
      std::vector<TokenId>& side = texts == 0 ? vocabulary.before : vocabulary.after;
      step["special_tokens"][item["SpecialToken"]["id"].text()]["ids"].for_each_item(
          [&](const JsonValue& id) {
            if (side.size() == 64) step["single"].refuse("up to 64 tokens on a side");
            side.push_back(static_cast<TokenId>(id.integer(0, INT32_MAX)));
          });
    });
    if (texts != 1) step["single"].fail("must hold the text once");
  }
}

}  // namespace

TokenizerClass tokenizer_class(const TokenizerFiles& files) {
  const Family& family = find_text_model(files.model_config).family;
  const JsonValue named = files.config["tokenizer_class"] ? files.config["tokenizer_class"]
                                                          : files.model_config["tokenizer_class"];
  std::string name =
      named && !family.forces_tokenizer ? named.text() : std::string(family.tokenizer);
  if (name.ends_with("Fast")) name.resize(name.size() - 4);

  // Some checkpoints name a class of the wrong kind, whose steps would garble their tokens.
  const bool byte_level = is_byte_level(files.tokenizer);
  const auto if_fits = [](bool fits, TokenizerClass result) {
    return fits ? result : TokenizerClass::from_file;
  };
  if (name == "GPT2Tokenizer") return if_fits(byte_level, TokenizerClass::gpt2);
  if (name == "Qwen2Tokenizer") return if_fits(byte_level, TokenizerClass::qwen2);
  if (name == "LlamaTokenizer") return if_fits(!byte_level, TokenizerClass::llama);
  if (name == "GemmaTokenizer") return if_fits(!byte_level, TokenizerClass::gemma);
  if (name != "PreTrainedTokenizer" && name != "TokenizersBackend") {
    named.refuse("the Gemma, GPT-2, Llama, Qwen2 and generic tokenizers");
  }
  return TokenizerClass::from_file;
}

void read_steps(const TokenizerFiles& files, bpe::Vocabulary& vocabulary) {
  for (const char* setting : {"split_special_tokens", "fix_mistral_regex"}) {
    if (files.config[setting].flag_or(false)) files.config[setting].refuse();
  }
  vocabulary.byte_level = is_byte_level(files.tokenizer);
  const JsonValue prefix = files.config["add_prefix_space"];
  switch (tokenizer_class(files)) {
    case TokenizerClass::from_file:
      if (files.origin == "vocab.json") {
        throw std::runtime_error(
            "tokenizer.json is missing, and vocab.json does not say how to split text");
      }
      read_file_steps(files.tokenizer, vocabulary);
      break;
    case TokenizerClass::gemma:
      vocabulary.normalizes_spaces = true;
      break;
    case TokenizerClass::gpt2:
      vocabulary.splits = {"gpt2"};
      if (prefix.flag_or(false)) vocabulary.space_prefix = bpe::SpacePrefix::always;
      break;
    case TokenizerClass::qwen2:
      if (prefix.flag_or(false)) prefix.refuse();
      vocabulary.splits = {"qwen2"};
      vocabulary.nfc = true;
      break;
    case TokenizerClass::llama:
      if (prefix.flag_or(true)) {
        const bool legacy = files.config["legacy"].flag_or(false);
        vocabulary.space_prefix = legacy ? bpe::SpacePrefix::always : bpe::SpacePrefix::first;
      }
      break;
  }
  read_post_processor(files.tokenizer["post_processor"], vocabulary);
}

}  // namespace tokendraw::llama
