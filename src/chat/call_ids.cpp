#include "chat/call_ids.h"

#include <random>

namespace tokendraw::chat {
namespace {

constexpr std::string_view kIdAlphabet =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

std::string random_word(std::seed_seq seeds, std::size_t length) {
  std::mt19937 random(seeds);
  std::string word(length, ' ');
  for (char& letter : word) letter = kIdAlphabet[random() % kIdAlphabet.size()];
  return word;
}

}  // namespace

std::string fresh_call_id() {
  thread_local std::random_device device;
  return "call_" + random_word({device(), device(), device(), device()}, 24);
}

void shorten_call_ids(std::vector<ChatMessage>& messages) {
  constexpr std::size_t kLength = 9;
  const auto shorten = [](std::string& id) {
    if (id.size() == kLength && id.find_first_not_of(kIdAlphabet) == std::string::npos) return;
    id = random_word(std::seed_seq(id.begin(), id.end()), kLength);
  };
  for (ChatMessage& message : messages) {
    for (ToolCall& call : message.tool_calls) shorten(call.id);
    if (message.role == "tool") shorten(message.tool_call_id);
  }
}

}  // namespace tokendraw::chat
