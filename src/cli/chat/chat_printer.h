// Shows an answer in a chat: its reasoning set apart, and on request how likely each token was.
#pragma once

#include <string>
#include <vector>

#include "cli/answer_printer.h"

namespace tokendraw::cli {

class ChatPrinter : public AnswerPrinter {
 public:
  explicit ChatPrinter(const Request& request);

  // Takes each chunk before its delta is printed. Text is marked only if the chunks have logprobs.
  void add_tokens(const SequenceOutput& chunk);

  // Tells what the marks mean.
  static void print_legend();

 private:
  void print_reasoning(std::string_view text, bool is_first) override;
  void print_reasoning_end() override;
  void print_content(std::string_view text) override;
  void print_tokens(std::string_view text, bool is_reasoning);

  struct Token {
    std::size_t end;  // In `texts_`.
    double probability;
  };

  // What is shown leaves out markers, calls and stop strings, and comes later than its tokens. So
  // each piece is looked for in the tokens' texts, after the last.
  std::string texts_;
  std::vector<Token> tokens_;
  std::size_t shown_ = 0;
  std::size_t reasoning_tokens_ = 0;
  std::string opening_marker_;
};

}  // namespace tokendraw::cli
