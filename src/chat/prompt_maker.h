// Messages to a prompt, through one chat template. ChatTemplate is its public face.
#pragma once

#include <functional>
#include <optional>

#include "chat/special_names.h"
#include "chat/template_variables.h"
#include "text/jinja/syntax.h"
#include "tokendraw/chat.h"

namespace tokendraw::chat {

struct Prompt {
  std::string text;
  std::vector<TokenId> tokens;
  std::vector<std::size_t> image_places;  // How many tokens come before each image.
};

// Throws InvalidRequest if it has images.
std::vector<TokenId> only_tokens(Prompt prompt);

// Its messages have marks in place of images: see image_marks.h. Every method throws
// InvalidRequest.
class PromptMaker {
 public:
  PromptMaker(const Tokenizer& tokenizer, const ChatSettings& settings);
  PromptMaker(const PromptMaker&) = delete;

  const TemplateKeys& keys() const { return keys_; }
  const SpecialNames& names() const { return names_; }
  const std::string& image_placeholder() const { return image_placeholder_; }

  std::string render(const std::vector<ChatMessage>& messages, const ChatOptions& options) const;

  // In the assistant's content, `assistant_markers` may be special tokens.
  Prompt make(const std::vector<ChatMessage>& messages, const ChatOptions& options,
              bool add_special_tokens, std::span<const std::string> assistant_markers = {}) const;

 private:
  // `edit` gets the variables before the template does.
  std::string render(const std::vector<ChatMessage>& messages, const ChatOptions& options,
                     const std::function<void(jinja::Dict&)>& edit) const;
  void probe_parts();
  Prompt cut_at_images(const std::vector<ChatMessage>& messages, const ChatOptions& options,
                       std::span<const std::string> assistant_markers) const;
  Prompt make_text(const std::vector<ChatMessage>& messages, const ChatOptions& options,
                   std::span<const std::string> assistant_markers) const;
  void unmask(std::string_view masked, const TextMask& mask, Prompt& prompt) const;
  void keep_one_bos(Prompt& prompt) const;

  const Tokenizer& tokenizer_;
  jinja::Block program_;
  TemplateKeys keys_;
  std::string default_variables_;
  SpecialNames names_;
  std::optional<MaskRules> mask_rules_;  // Unset if messages may hold special tokens.
  bool tokenizer_adds_bos_;
  std::string image_placeholder_;
};

}  // namespace tokendraw::chat

namespace tokendraw {

struct ChatTemplate::Impl : chat::PromptMaker {
  using PromptMaker::PromptMaker;
};

}  // namespace tokendraw
