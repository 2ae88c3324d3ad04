// Reads an answer's text, as it arrives, into content and tool calls.
//
//   for (const Output& chunk : stream) send(parser.push(chunk.text));
//   send(parser.finish());
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "chat/format/answer_format.h"
#include "chat/format/scanners.h"

namespace tokendraw::chat {

struct AnswerDelta {
  enum class Kind : std::uint8_t {
    content,
    call,       // A call begins. The text is its whole name.
    arguments,  // More of its arguments, which are a JSON object in every format.
    call_end,   // It is complete. A call that is cut off has none.
  };

  Kind kind;
  std::size_t call = 0;  // Counted from 0.
  std::string text;

  bool operator==(const AnswerDelta&) const = default;
};

// A format as one request uses it, which its guide and its parsers share.
struct AnswerSyntax {
  // Without the markers that this answer cannot hold.
  AnswerFormat format;
  // Those that may be called. Types are found only where the format's tags need them.
  std::map<std::string, ArgumentTypes, std::less<>> tools;
  bool has_content = true;
  // Content may begin as a call does, up to the start of the arguments.
  bool resembles_calls = false;
};

// Takes linear time, and the joined deltas do not depend on how the text is split. It expects what
// the plan's guide allows: from where a text departs from the format, the rest is content.
class AnswerParser {
 public:
  AnswerParser() = default;  // All text is content.
  explicit AnswerParser(std::shared_ptr<const AnswerSyntax> syntax);

  // If `text` is whole characters, so is each delta.
  std::vector<AnswerDelta> push(std::string_view text);

  // Gives up the content that was held back. Call it once, last.
  std::vector<AnswerDelta> finish();

  // After finish(): whether there were calls, and the answer did not stop inside one.
  bool ends_with_calls() const { return is_closed_; }

 private:
  enum class State : std::uint8_t {
    start,
    content,
    marker,
    name,
    json,
    key,
    value_start,
    value,
    unread,
  };

  // What a marker leads to.
  enum class Then : std::uint8_t {
    content,
    name,
    arguments,
    key,
    string_value,
    json_value,
    next_argument,
    next_call,
    end,
  };

  struct Expected {
    MarkerScanner scanner;
    Then then;
  };

  void step(char byte);
  void read_start(char byte);
  void read_content(char byte);
  void read_marker(char byte);
  void read_name(char byte);
  void read_json(char byte);
  void read_key(char byte);
  void read_value(char byte);

  void expect(std::string_view marker, Then then);
  void enter(Then then);
  void expect_more_calls();
  void end_call();
  void depart();
  void emit_content(std::string_view text);
  std::string& delta(AnswerDelta::Kind kind);

  std::shared_ptr<const AnswerSyntax> syntax_;
  State state_ = State::unread;
  std::vector<AnswerDelta> deltas_;

  std::string held_;         // What no delta accounts for yet, in case it turns out to be content.
  bool is_settled_ = false;  // Whether the answer is known to begin with content, or with a call.
  std::vector<Expected> expected_;
  TextFinder finder_;
  JsonScanner json_;
  QuotedJsonReader quoted_;
  ScalarReader scalar_;

  std::string word_;  // A name or a key so far.
  const ArgumentTypes* tool_ = nullptr;
  ValueTypes types_ = 0;
  std::size_t calls_ = 0;
  bool in_call_ = false;
  bool has_arguments_ = false;
  bool is_closed_ = false;
};

}  // namespace tokendraw::chat
