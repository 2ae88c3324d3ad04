#include "chat/prompt_maker.h"

#include <algorithm>
#include <array>

#include "text/jinja/template.h"
#include "text/jinja/text.h"
#include "text/utf8.h"
#include "tokendraw/error.h"

namespace tokendraw::chat {
namespace {

// transformers defines these where a model has them. Our tokenizers cannot tell whether it does.
constexpr std::array<std::string_view, 5> kUnknownTokens = {"unk_token", "pad_token", "sep_token",
                                                            "cls_token", "mask_token"};

// Put after a message that is to be continued. Its space shows whether the template trims.
constexpr std::string_view kCut = "30714829650381 ";

jinja::Block parse_template(std::string_view source) {
  source = without_bom(source);
  if (source.empty()) throw InvalidRequest("chat_template", "the model has no chat template");
  try {
    return jinja::parse(source);
  } catch (const jinja::Error& error) {
    throw InvalidRequest("chat_template", error.what());
  }
}

void mark_final_message(jinja::Dict& variables) {
  const jinja::List& messages = variables.find("messages")->as_list();
  jinja::Dict& last = messages[messages.size() - 1].as_dict();
  if (last.find("tool_calls") != nullptr) {
    throw InvalidRequest("continue_final_message", "cannot continue a message with tool calls");
  }
  last.set("content", jinja::Value::string(last.find("content")->as_string() + std::string(kCut)));
}

void cut_after_final_message(std::string& text) {
  const std::size_t cut = text.rfind(kCut.substr(0, kCut.size() - 1));
  if (cut == std::string::npos) {
    throw InvalidRequest("continue_final_message", "the chat template drops the last message");
  }
  const bool trims = text.compare(cut, kCut.size(), kCut) != 0;
  text.resize(cut);
  if (trims) text.resize(jinja::strip(text, jinja::Side::right).size());
}

// For a tokenizer that gives a special token even in plain text.
class ByteSpeller {
 public:
  explicit ByteSpeller(const Tokenizer& tokenizer) {
    for (auto token = static_cast<TokenId>(tokenizer.info().size); token-- > 0;) {
      const std::string_view piece = tokenizer.piece(token);
      if (piece.size() != 1 || tokenizer.is_special(token)) continue;
      tokens_[static_cast<unsigned char>(piece[0])] = token;
    }
  }

  void append(std::string_view name, std::vector<TokenId>& tokens) const {
    for (const unsigned char byte : name) {
      if (!tokens_[byte]) {
        throw InvalidRequest("messages", "this tokenizer cannot write " + std::string(name) +
                                             " as text, but only as its special token");
      }
      tokens.push_back(*tokens_[byte]);
    }
  }

 private:
  std::array<std::optional<TokenId>, 256> tokens_;
};

}  // namespace

PromptMaker::PromptMaker(const Tokenizer& tokenizer, const ChatSettings& settings)
    : tokenizer_(tokenizer),
      program_(parse_template(settings.chat_template)),
      keys_(settings.chat_template),
      default_variables_(settings.chat_template_kwargs),
      names_(tokenizer) {
  if (!settings.special_tokens_in_messages) mask_rules_.emplace(names_, settings.chat_template);
  const std::vector<TokenId> added = tokenizer.encode("", true);
  tokenizer_adds_bos_ = !added.empty() && added.front() == tokenizer.info().bos_id;
  check_variables(default_variables_);
}

std::string PromptMaker::render(const std::vector<ChatMessage>& messages,
                                const ChatOptions& options) const {
  return render(messages, options, [](jinja::Dict&) {});
}

std::string PromptMaker::render(const std::vector<ChatMessage>& messages,
                                const ChatOptions& options,
                                const std::function<void(jinja::Dict&)>& edit) const {
  if (messages.empty()) throw InvalidRequest("messages", "must hold at least one message");
  const jinja::Budget budget;
  try {
    jinja::Dict variables;
    set_variables(variables, messages, options, default_variables_, keys_, tokenizer_);
    edit(variables);
    if (options.continue_final_message) mark_final_message(variables);
    std::string text = jinja::render(program_, variables, kUnknownTokens);
    if (options.continue_final_message) cut_after_final_message(text);
    return text;
  } catch (const jinja::Raised& error) {
    throw InvalidRequest("messages",
                         std::string("the chat template refuses them: ") + error.what());
  } catch (const jinja::Error& error) {
    throw InvalidRequest("messages", std::string("the chat template failed: ") + error.what());
  }
}

Prompt PromptMaker::make(const std::vector<ChatMessage>& messages, const ChatOptions& options,
                         bool add_special_tokens,
                         std::span<const std::string> assistant_markers) const {
  bool is_in_doubt = false;
  std::string text = render(messages, options, [&](const jinja::Dict& variables) {
    is_in_doubt = mask_rules_ && has_text_to_mask(variables, *mask_rules_);
  });
  std::optional<Prompt> prompt;
  if (is_in_doubt) {
    TextMask mask(*mask_rules_, text);
    const std::string masked = render(messages, options, [&](jinja::Dict& variables) {
      mask_texts(variables, mask, assistant_markers);
    });
    constexpr auto kToken = &SpecialNames::Name::token;
    if (!std::ranges::equal(names_.find(text), names_.find(masked), {}, kToken, kToken)) {
      prompt = unmask(masked, mask);
    }
  }
  if (!prompt) {
    std::vector<TokenId> tokens = tokenizer_.encode(text, false);
    prompt = {std::move(text), std::move(tokens)};
  }
  if (add_special_tokens) keep_one_bos(*prompt);
  return std::move(*prompt);
}

Prompt PromptMaker::unmask(std::string_view masked, const TextMask& mask) const {
  Prompt prompt;
  std::optional<TokenId> previous;
  std::optional<ByteSpeller> speller;
  const auto append_plain = [&](std::string_view part, std::optional<TokenId> next) {
    if (part.empty()) return;
    const std::string text = mask.restore(part);
    prompt.text += text;
    const bool has_name = !names_.find(text).empty();  // If not, a special id is that of <unk>.
    for (const TokenId token : tokenizer_.encode_plain(text, previous, next)) {
      if (has_name && tokenizer_.is_special(token)) {
        if (!speller) speller.emplace(tokenizer_);
        speller->append(tokenizer_.piece(token), prompt.tokens);
      } else {
        prompt.tokens.push_back(token);
      }
    }
  };
  for (const auto& [name, token] : names_.find(masked)) {
    const auto offset = static_cast<std::size_t>(name.data() - masked.data());
    append_plain(masked.substr(0, offset), token);
    prompt.text += name;
    prompt.tokens.push_back(token);
    previous = token;
    masked.remove_prefix(offset + name.size());
  }
  append_plain(masked, std::nullopt);
  return prompt;
}

void PromptMaker::keep_one_bos(Prompt& prompt) const {
  const std::optional<TokenId> bos = tokenizer_.info().bos_id;
  if (!bos) return;
  std::vector<TokenId>& ids = prompt.tokens;
  const auto after_bos = std::ranges::find_if(ids, [&](TokenId id) { return id != *bos; });
  // Some templates leave whitespace before their BOS.
  const bool has_late_bos =
      jinja::strip(prompt.text, jinja::Side::left).starts_with(tokenizer_.piece(*bos)) &&
      std::ranges::count(ids, *bos) > 0;
  if (after_bos != ids.begin()) {
    ids.erase(ids.begin() + 1, after_bos);
  } else if (tokenizer_adds_bos_ && !has_late_bos) {
    ids.insert(ids.begin(), *bos);
  }
}

}  // namespace tokendraw::chat
