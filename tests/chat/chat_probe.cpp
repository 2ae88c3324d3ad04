// Renders chat templates for the Python tests: one JSON request on each line of the standard
// input, and {"text"} or {"error"} on each line of the output.
#include <iostream>
#include <nlohmann/json.hpp>

#include "support/piece_tokenizer.h"
#include "tokendraw/chat.h"
#include "tokendraw/error.h"

using json = nlohmann::ordered_json;
using namespace tokendraw;

namespace {

ChatMessage message_of(const json& fields) {
  ChatMessage message{.role = fields.at("role"),
                      .content = fields.at("content").get<std::string>(),
                      .name = fields.value("name", ""),
                      .reasoning_content = fields.value("reasoning_content", ""),
                      .tool_call_id = fields.value("tool_call_id", "")};
  for (const json& call : fields.value("tool_calls", json::array())) {
    const json& function = call.at("function");
    message.tool_calls.push_back(
        {call.value("id", ""), function.at("name"), function.at("arguments").dump()});
  }
  return message;
}

}  // namespace

int main() {
  const test::PieceTokenizer tokenizer({"<s>", "</s>"}, {.eos_ids = {1}, .bos_id = 0});
  for (std::string line; std::getline(std::cin, line);) {
    const json request = json::parse(line);
    std::vector<ChatMessage> messages;
    for (const json& message : request.at("messages")) {
      messages.push_back(message_of(message));
    }
    json reply;
    try {
      const ChatTemplate chat(request.at("template").get<std::string>(), tokenizer);
      reply["text"] =
          chat.render(messages, {request.at("add_generation_prompt"), request.at("variables"),
                                 request.value("continue_final_message", false)});
    } catch (const InvalidRequest& error) {
      reply["error"] = error.what();
    }
    std::cout << reply.dump() << '\n';
  }
}
