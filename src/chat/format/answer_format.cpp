#include "chat/format/answer_format.h"

namespace tokendraw::chat {

bool CallSyntax::fits_name(char byte) const {
  const auto begins = [&](const std::string& text) { return text.starts_with(byte); };
  return static_cast<unsigned char>(byte) > ' ' &&
         std::string_view("\"\\<>[]{}").find(byte) == std::string_view::npos &&
         std::ranges::none_of(after_names, begins);
}

ReasoningMarkers ReasoningSyntax::markers_after(std::string_view prompt,
                                                std::string_view continued) const {
  if (close.empty()) return {};
  prompt = trim_end(prompt);
  continued = trim(continued);
  const bool is_open = continued.empty()
                           ? prompt.ends_with(open)
                           : continued.starts_with(open) && continued.find(close) == continued.npos;
  const bool is_past = !continued.empty() || (prompt.ends_with(close) && !close_ends_prompts);
  if (is_past && !is_open) return {};
  return {.open = (breaks_line_before_open ? "\n" : "") + open,
          .close = (breaks_line_before_close ? "\n" : "") + close,
          .is_open = is_open};
}

}  // namespace tokendraw::chat
