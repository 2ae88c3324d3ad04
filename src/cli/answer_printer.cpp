#include "cli/answer_printer.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "cli/console.h"
#include "json/parse.h"

namespace tokendraw::cli {

void AnswerPrinter::print_delta(const ChatReply& delta) {
  if (!delta.reasoning_content.empty()) {
    print_reasoning(delta.reasoning_content, !std::exchange(in_reasoning_, true));
  }
  if (!delta.content.empty()) {
    end_reasoning();
    if (std::exchange(in_call_, false)) print("}\n");
    print_content(delta.content);
    in_line_ = !delta.content.ends_with('\n');
  }
  for (const ToolCallDelta& call : delta.tool_calls) {
    end_reasoning();
    if (!call.id.empty()) {
      print(in_call_ ? "}\n" : in_line_ ? "\n" : "");
      print(R"({"name": )" + dump_json(call.name) + R"(, "arguments": )");
      in_call_ = true;
    }
    // JSON has line breaks only between its tokens.
    std::string arguments = call.arguments;
    std::erase_if(arguments, [](char byte) { return byte == '\n' || byte == '\r'; });
    print(arguments);
  }
}

void AnswerPrinter::finish(bool are_calls_whole) {
  end_reasoning();
  print(in_call_ && are_calls_whole ? "}\n" : "\n");
}

void AnswerPrinter::print_reasoning(std::string_view text, bool /*is_first*/) { print_aside(text); }

void AnswerPrinter::print_reasoning_end() { print_aside("\n\n"); }

void AnswerPrinter::print_content(std::string_view text) { print(text); }

void AnswerPrinter::end_reasoning() {
  if (std::exchange(in_reasoning_, false)) print_reasoning_end();
}

}  // namespace tokendraw::cli
