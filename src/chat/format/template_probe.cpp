#include "chat/format/template_probe.h"

#include "tokendraw/error.h"

namespace tokendraw::chat {
namespace {

constexpr std::string_view kProbeUser = "ProbeUser";

ChatMessage probe_message(const char* role, std::string_view text) {
  return {role, std::string(text)};
}

bool shows(const std::optional<std::string>& text, std::string_view word) {
  return text && text->find(word) != text->npos;
}

}  // namespace

// Some templates fail on a parameter without a description or a type.
const std::vector<Tool>& probe_tools() {
  static const std::string parameters = R"({"type": "object", "required": [], "properties": {
      "first_key": {"type": "string", "description": "A"},
      "second_key": {"type": "integer", "description": "B"},
      "text": {"type": "string", "description": "C"},
      "flag": {"type": "boolean", "description": "D"},
      "items": {"type": "array", "description": "E", "items": {"type": "string"}}}})";
  static const std::vector<Tool> tools{
      {.name = "probe_one", .description = "ProbeDescription", .parameters = parameters},
      {.name = "probe_two", .description = "ProbeDescription", .parameters = parameters}};
  return tools;
}

ChatMessage probe_calls(const std::vector<std::string>& arguments) {
  ChatMessage turn{.role = "assistant"};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    turn.tool_calls.push_back({kProbeIds[i], probe_tools()[i].name, arguments[i]});
  }
  return turn;
}

TemplateProbe::TemplateProbe(const ChatTemplate& chat_template, const Tokenizer& tokenizer)
    : template_(chat_template), tokenizer_(tokenizer) {
  for (const Tool& tool : probe_tools()) {
    variables_ += variables_.empty() ? R"({"tools": [)" : ", ";
    variables_ += R"({"type": "function", "function": {"name": ")" + tool.name +
                  R"(", "description": ")" + tool.description + R"(", "parameters": )" +
                  tool.parameters + "}}";
  }
  variables_ += "]}";
  lists_tools_ = shows(render({probe_message("user", kProbeUser)}, true), probe_tools()[0].name);
  if (!lists_tools_) variables_.clear();
  prompt_ = after_user({}).value_or("");
}

bool TemplateProbe::takes_system() const {
  return shows(
      render({probe_message("system", kProbeText), probe_message("user", kProbeUser)}, true),
      kProbeText);
}

bool TemplateProbe::writes_results() const {
  ChatMessage result = probe_message("tool", kProbeText);
  result.name = probe_tools()[0].name;
  result.tool_call_id = kProbeIds[0];
  return shows(render({probe_message("user", kProbeUser), probe_calls({"{}"}), result}, true),
               kProbeText);
}

std::optional<std::string> TemplateProbe::history(const ChatMessage& turn) const {
  return after_user({turn});
}

std::optional<std::string> TemplateProbe::answer(const ChatMessage& turn,
                                                 const ReasoningSyntax& reasoning) const {
  const std::optional<std::string> whole = history(turn);
  if (!whole) return std::nullopt;

  // A prompt and the history need not agree on how they write reasoning that is empty.
  std::string_view header = prompt_;
  for (const std::string& marker : {reasoning.close, reasoning.open}) {
    if (!marker.empty() && trim_end(header).ends_with(marker)) {
      header = trim_end(header).substr(0, trim_end(header).size() - marker.size());
    }
  }
  // A prompt may have instructions before the header, which the history has elsewhere.
  std::string_view text = *whole;
  if (!text.starts_with(header)) header = trim_end(header);
  while (!text.starts_with(header)) header.remove_prefix(1);
  text.remove_prefix(header.size());
  for (const std::string& marker : {reasoning.open, reasoning.close}) {
    if (!marker.empty() && trim_start(text).starts_with(marker)) {
      text = trim_start(text).substr(marker.size());
    }
  }

  std::vector<TokenId> ends = tokenizer_.info().eos_ids;
  if (tokenizer_.info().eos_id) ends.push_back(*tokenizer_.info().eos_id);
  for (const TokenId id : ends) {
    const std::string_view name = tokenizer_.piece(id);
    if (!trim(name).empty()) text = text.substr(0, text.find(name));
  }
  return std::string(text);
}

std::optional<std::string> TemplateProbe::render(const std::vector<ChatMessage>& messages,
                                                 bool is_prompt) const {
  try {
    return template_.render(messages,
                            {.add_generation_prompt = is_prompt, .variables = variables_});
  } catch (const InvalidRequest&) {
    return std::nullopt;
  }
}

std::optional<std::string> TemplateProbe::after_user(const std::vector<ChatMessage>& turns) const {
  std::vector<ChatMessage> messages{probe_message("user", kProbeUser)};
  messages.insert(messages.end(), turns.begin(), turns.end());
  const std::optional<std::string> text = render(messages, turns.empty());
  if (!shows(text, kProbeUser)) return std::nullopt;
  return text->substr(text->rfind(kProbeUser) + kProbeUser.size());
}

}  // namespace tokendraw::chat
