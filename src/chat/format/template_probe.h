// Renders made-up chats, to see how a template writes the assistant's turn.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chat/format/answer_format.h"
#include "tokendraw/chat.h"

namespace tokendraw::chat {

// Words that no template holds. An id has the nine letters and digits that Mistral's insist on.
inline constexpr std::string_view kProbeText = "ProbeText";
inline constexpr std::string_view kProbeThought = "ProbeThought";
inline const std::vector<std::string> kProbeIds{"ProbeIdAa", "ProbeIdBb"};

// Two, with the same parameters: the strings `first_key` and `text`, the integer `second_key`, the
// boolean `flag` and the list `items`.
const std::vector<Tool>& probe_tools();

class TemplateProbe {
 public:
  TemplateProbe(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

  bool lists_tools() const { return lists_tools_; }
  bool takes_system() const;
  bool writes_results() const;

  // All that follows the user's message in a prompt, and in a chat that `turn` ends. The latter is
  // nothing if the template refuses it.
  const std::string& prompt() const { return prompt_; }
  std::optional<std::string> history(const ChatMessage& turn) const;

  // What a model would write for `turn`, after any empty reasoning and up to its first EOS.
  std::optional<std::string> answer(const ChatMessage& turn,
                                    const ReasoningSyntax& reasoning) const;

 private:
  std::optional<std::string> render(const std::vector<ChatMessage>& messages, bool is_prompt) const;
  std::optional<std::string> after_user(const std::vector<ChatMessage>& turns) const;

  const ChatTemplate& template_;
  const Tokenizer& tokenizer_;
  std::string variables_;
  bool lists_tools_ = false;
  std::string prompt_;
};

// The assistant's turn that calls probe_tools(), each with one of these JSON objects.
ChatMessage probe_calls(const std::vector<std::string>& arguments);

}  // namespace tokendraw::chat
