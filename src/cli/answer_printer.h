// Shows one prompt's answer as plain text.
#pragma once

#include "tokendraw/chat.h"

namespace tokendraw::cli {

// Prints a sequence as it comes. Content goes to stdout, and so does each call, as a line of
// {"name": ..., "arguments": ...}. Reasoning goes to stderr, so that a pipe gets the answer alone.
class AnswerPrinter {
 public:
  virtual ~AnswerPrinter() = default;

  void print_delta(const ChatReply& delta);

  // Ends the last line. A call that may have been cut off stays unclosed, and so is not JSON.
  void finish(bool are_calls_whole);

 private:
  virtual void print_reasoning(std::string_view text, bool is_first);
  virtual void print_reasoning_end();
  virtual void print_content(std::string_view text);

  void end_reasoning();

  bool in_reasoning_ = false;
  bool in_call_ = false;
  bool in_line_ = false;
};

}  // namespace tokendraw::cli
