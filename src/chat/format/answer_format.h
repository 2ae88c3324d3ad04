// src/chat/format knows how a model writes an answer: its reasoning, its content and its tool
// calls.
//
//   chat template --detection.h--> AnswerFormat --answer_plan.h--> a guide, and an AnswerParser
//
// An AnswerFormat is only text. The guide and the parser both follow from it, so they agree.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/request.h"

namespace tokendraw::chat {

// In the texts of a CallSyntax, these bytes stand for what the model makes up and nobody reads.
inline constexpr char kIdHole = '\x01';     // One letter or digit.
inline constexpr char kIndexHole = '\x02';  // A number.
inline constexpr std::string_view kHoles = "\x01\x02";

// The texts around the calls of one answer:
//
//   open NAME after_name ARGUMENTS  next NAME after_name ARGUMENTS  close
//
// Of several spellings the template's own is first, and the model is known to write the others.
struct CallSyntax {
  std::vector<std::string> opens;  // None begins with whitespace.
  std::vector<std::string> after_names;
  std::string next;  // Empty if an answer holds at most one call.
  std::string close;

  // Whether a name can hold this byte. The first that it cannot hold ends it.
  bool fits_name(char byte) const;

  bool operator==(const CallSyntax&) const = default;
};

// How JSON is spaced after its commas and colons.
enum class Spacing { free, spaced, compact };

// Arguments that are not one JSON object. Each is one of
//
//   before_key KEY before_string TEXT after_value
//   before_key KEY before_json   JSON after_value
//
// Where the two look alike, the tool's schema tells which it is.
struct ArgumentTags {
  std::string before_key;
  std::string before_string;
  std::string before_json;
  std::string after_value;
  bool python_words = false;  // True, False and None stand for JSON's words too.

  bool marks_types() const { return before_string != before_json; }

  bool operator==(const ArgumentTags&) const = default;
};

struct ReasoningSyntax {
  std::string open;  // Both are empty if the model does not reason. Neither ends in whitespace.
  std::string close;
  bool close_ends_prompts = false;  // It is also how the assistant's turn opens, as in gpt-oss.
  bool breaks_line_before_open = false;
  bool breaks_line_before_close = false;

  // What a request needs for `prompt`. If that leaves the assistant's message unfinished,
  // `continued` is the text of that message.
  ReasoningMarkers markers_after(std::string_view prompt, std::string_view continued = {}) const;

  bool operator==(const ReasoningSyntax&) const = default;
};

struct AnswerFormat {
  ReasoningSyntax reasoning;

  // Around the content, as gpt-oss's final channel is. Usually empty.
  std::string content_open;
  std::string content_close;
  bool wraps_without_tools = false;  // Whether they are there too when the prompt has no tools.

  CallSyntax calls;
  std::optional<ArgumentTags> tags;
  // If not empty, arguments are JSON but for this: strings stand unescaped between two of these,
  // keys have no quotes, and None is null too.
  std::string quote;
  Spacing spacing = Spacing::free;
  bool sorts_keys = false;  // The model expects them in that order, not in the schema's.
  // What ends the content and begins the calls: the start of the only `open`, which cannot overlap
  // itself. Empty if calls can only begin an answer.
  std::string trigger;
  // Whether whitespace may come before an answer's first marker.
  bool leading_space = false;

  // What the template does for tools. plain_tools.h does the rest.
  bool lists_tools = true;   // It shows `tools` to the model.
  bool writes_calls = true;  // It renders calls and their results in the history.
  bool takes_system = true;  // It renders a system message.

  // Why `tools` are refused, or empty.
  std::string problem;

  bool operator==(const AnswerFormat&) const = default;
};

inline constexpr std::string_view kWhitespace = " \t\r\n";

inline std::string_view trim_start(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kWhitespace), text.size()));
}
inline std::string_view trim_end(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kWhitespace) + 1);
}
inline std::string_view trim(std::string_view text) { return trim_start(trim_end(text)); }

}  // namespace tokendraw::chat
