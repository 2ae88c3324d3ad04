#include "chat/prompt_maker.h"

#include <algorithm>
#include <array>

#include "chat/image_marks.h"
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
  const jinja::Value content = *last.find("content");
  if (content.is(jinja::Kind::list)) return content.as_list().push(text_part(kCut));
  last.set("content", jinja::Value::string(content.as_string() + std::string(kCut)));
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

std::vector<TokenId> only_tokens(Prompt prompt) {
  if (!prompt.image_places.empty()) throw InvalidRequest("messages", "an image has no token ids");
  return std::move(prompt.tokens);
}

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
  probe_parts();
}

// The placeholder is the special tokens that an image adds, with whatever lies between them.
void PromptMaker::probe_parts() {
  const std::string word = "Probe";
  const auto rendered = [&](TemplateKeys::Parts parts, const std::string& content) -> std::string {
    keys_.parts = parts;
    try {
      return render({{"user", content}}, {});
    } catch (const InvalidRequest&) {
      return {};
    }
  };
  using enum TemplateKeys::Parts;
  const std::string as_text = rendered(never, word);
  const std::string as_part = rendered(always, word);
  const std::string with_image = rendered(always, image_mark() + word);
  const auto plain = names_.find(as_part), more = names_.find(with_image);
  if (as_part.find(word) == as_part.npos || more.size() <= plain.size()) {
    keys_.parts = never;
    return;
  }
  constexpr auto kToken = &SpecialNames::Name::token;
  const auto first = std::ranges::mismatch(plain, more, {}, kToken, kToken).in2;
  const std::string_view last = first[std::ssize(more) - std::ssize(plain) - 1].text;
  image_placeholder_.assign(first->text.begin(), last.end());
  keys_.parts = as_text.find(word) == as_text.npos ? always : with_images;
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
  const auto has_image = [](const ChatMessage& message) {
    const auto* text = std::get_if<std::string>(&message.content);
    return text != nullptr && text->find(image_mark()) != text->npos;
  };
  Prompt prompt = std::ranges::any_of(messages, has_image)
                      ? cut_at_images(messages, options, assistant_markers)
                      : make_text(messages, options, assistant_markers);
  if (!add_special_tokens) return prompt;
  const std::size_t length = prompt.tokens.size();
  keep_one_bos(prompt);
  for (std::size_t& place : prompt.image_places) {
    place = std::max(place + prompt.tokens.size(), length) - length;
  }
  return prompt;
}

// In the masked rendering, a placeholder that a message spells out is none.
Prompt PromptMaker::cut_at_images(const std::vector<ChatMessage>& messages,
                                  const ChatOptions& options,
                                  std::span<const std::string> assistant_markers) const {
  const std::string text = render(messages, options);
  std::optional<TextMask> mask;
  if (mask_rules_) mask.emplace(*mask_rules_, text);
  const std::string masked = !mask ? text : render(messages, options, [&](jinja::Dict& variables) {
    mask_texts(variables, *mask, assistant_markers);
  });
  Prompt prompt;
  for (const std::string_view part :
       split_at(masked, image_placeholder_.empty() ? image_mark() : image_placeholder_)) {
    if (mask) {
      unmask(part, *mask, prompt);
    } else {
      prompt.text += part;
      std::ranges::copy(tokenizer_.encode(part, false), std::back_inserter(prompt.tokens));
    }
    prompt.image_places.push_back(prompt.tokens.size());
  }
  prompt.image_places.pop_back();
  return prompt;
}

Prompt PromptMaker::make_text(const std::vector<ChatMessage>& messages, const ChatOptions& options,
                              std::span<const std::string> assistant_markers) const {
  bool is_in_doubt = false;
  std::string text = render(messages, options, [&](const jinja::Dict& variables) {
    is_in_doubt = mask_rules_ && has_text_to_mask(variables, *mask_rules_);
  });
  if (is_in_doubt) {
    TextMask mask(*mask_rules_, text);
    const std::string masked = render(messages, options, [&](jinja::Dict& variables) {
      mask_texts(variables, mask, assistant_markers);
    });
    constexpr auto kToken = &SpecialNames::Name::token;
    if (!std::ranges::equal(names_.find(text), names_.find(masked), {}, kToken, kToken)) {
      Prompt prompt;
      unmask(masked, mask, prompt);
      return prompt;
    }
  }
  std::vector<TokenId> tokens = tokenizer_.encode(text, false);
  return {std::move(text), std::move(tokens)};
}

void PromptMaker::unmask(std::string_view masked, const TextMask& mask, Prompt& prompt) const {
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
