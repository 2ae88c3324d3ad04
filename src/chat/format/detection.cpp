#include "chat/format/detection.h"

#include <array>

#include "chat/format/call_detection.h"
#include "chat/format/named_formats.h"

namespace tokendraw::chat {
namespace {

// Many templates drop reasoning from the history, so these are also known by their names.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kKnownReasoning{{
    {"<think>", "</think>"},
    {"<seed:think>", "</seed:think>"},
    {"[THINK]", "[/THINK]"},
    {"<|START_THINKING|>", "<|END_THINKING|>"},
    {"<|channel>thought", "<channel|>"},
}};

// `whole` is the history of a turn with reasoning and content.
ReasoningSyntax find_markers(const TemplateProbe& probe, std::string_view source,
                             const std::string& whole) {
  for (const auto& [open, close] : kKnownReasoning) {
    if (source.find(close) != source.npos || trim_end(probe.prompt()).ends_with(open)) {
      return {std::string(open), std::string(close)};
    }
  }
  const std::size_t thought = whole.find(kProbeThought);
  const std::size_t text = whole.find(kProbeText, thought);
  if (text == whole.npos) return {};

  // The open is where the history and the prompt part, or else the last marker of both.
  const std::string_view before = std::string_view(whole).substr(0, thought);
  const std::string_view prompt = probe.prompt();
  const auto [in_history, in_prompt] = std::ranges::mismatch(before, prompt);
  std::string_view open = trim({in_history, before.end()});
  if (open.empty()) open = trim({in_prompt, prompt.end()});
  if (open.empty()) open = trim(before.substr(std::min(before.find_last_of("<["), before.size())));
  const std::size_t end = thought + kProbeThought.size();
  const std::string_view close = trim(std::string_view(whole).substr(end, text - end));
  if (open.empty() || close.empty()) return {};
  return {std::string(open), std::string(close)};
}

ReasoningSyntax detect_reasoning(const TemplateProbe& probe, std::string_view source) {
  ChatMessage turn{"assistant", std::string(kProbeText)};
  turn.reasoning_content = kProbeThought;
  const std::string whole = probe.history(turn).value_or("");
  ReasoningSyntax syntax = find_markers(probe, source, whole);
  if (syntax.close.empty()) return syntax;
  syntax.breaks_line_before_open = whole.starts_with(probe.prompt() + '\n' + syntax.open);
  syntax.breaks_line_before_close = whole.find(std::string(kProbeThought) + '\n') != whole.npos;
  return syntax;
}

bool has_channels(const TemplateProbe& probe) {
  const std::string text = probe.history({"assistant", std::string(kProbeText)}).value_or("");
  return text.find(named_format("harmony").content_open) != text.npos;
}

// Reasoning and content keep their channels, however calls are written.
void use_channels(AnswerFormat& format) {
  const AnswerFormat harmony = named_format("harmony");
  format.reasoning = harmony.reasoning;
  format.content_open = harmony.content_open;
  format.wraps_without_tools = format.leading_space = true;
  format.trigger.clear();
}

// Llama 3 often begins a call with this token, which its template leaves out.
void allow_python_tag(const Tokenizer& tokenizer, CallSyntax& calls) {
  const std::string tag = "<|python_tag|>";
  if (calls.opens.size() != 1 || !calls.opens[0].starts_with('{')) return;
  const std::vector<TokenId> ids = tokenizer.encode(tag, false);
  if (!ids.empty() && tokenizer.piece(ids.back()) == tag) {
    calls.opens.push_back(tag + calls.opens[0]);
  }
}

}  // namespace

AnswerFormat detect_format(const ChatTemplate& chat_template, std::string_view source,
                           const Tokenizer& tokenizer, std::string_view name) {
  const TemplateProbe probe(chat_template, tokenizer);
  const bool has_calls = renders_calls(probe);
  const bool is_harmony = has_channels(probe);
  if (name.empty() || name == "auto") name = is_harmony ? "harmony" : has_calls ? "" : "plain";

  AnswerFormat format = name.empty() ? AnswerFormat{} : named_format(name);
  if (is_harmony) use_channels(format);
  if (format.reasoning.close.empty()) format.reasoning = detect_reasoning(probe, source);
  format.lists_tools = format.lists_tools && probe.lists_tools();
  format.writes_calls = format.writes_calls && has_calls && probe.writes_results();
  format.takes_system = probe.takes_system();
  if (name.empty()) detect_calls(probe, format);
  allow_python_tag(tokenizer, format.calls);
  return format;
}

}  // namespace tokendraw::chat
