#include "cli/chat/turns.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "chat/conversation_json.h"
#include "chat/reply_json.h"
#include "cli/input.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {
namespace {

Json message_json(const ChatMessage& message) {
  Json result{{"role", message.role}, {"content", message.text()}};
  for (const auto& [key, text] : {std::pair("name", &message.name),
                                  std::pair("reasoning_content", &message.reasoning_content),
                                  std::pair("tool_call_id", &message.tool_call_id)}) {
    if (!text->empty()) result[key] = *text;
  }
  std::vector<ToolCallDelta> calls;
  calls.reserve(message.tool_calls.size());
  for (const ToolCall& call : message.tool_calls) {
    calls.push_back({calls.size(), call.id, call.name, call.arguments});
  }
  if (!calls.empty()) result["tool_calls"] = tool_calls_json(calls, /*is_stream=*/false);
  return result;
}

// A write that fails leaves the earlier file as it was.
void replace_file(const std::string& path, const std::string& text) {
  std::string draft = path + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());  // For its owner alone.
  const bool is_written =
      descriptor >= 0 &&
      write(descriptor, text.data(), text.size()) == static_cast<ssize_t>(text.size()) &&
      fsync(descriptor) == 0 && std::rename(draft.c_str(), path.c_str()) == 0;
  const int error = errno;
  if (descriptor >= 0) close(descriptor);
  if (is_written) return;
  if (descriptor >= 0) std::remove(draft.c_str());
  throw InvalidRequest(path, std::string("cannot be written: ") + std::strerror(error));
}

}  // namespace

bool Turns::narrow_view() {
  std::vector<std::size_t> starts;
  for (std::size_t i = first_in_view; i < messages.size(); ++i) {
    if (messages[i].role == "user") starts.push_back(i);
  }
  if (starts.size() < 2) return false;
  first_in_view = starts[starts.size() / 2];
  return true;
}

bool Turns::drop_turn() {
  if (messages.empty()) return false;
  while (messages.size() > 1 && messages.back().role != "user") messages.pop_back();
  messages.pop_back();
  if (first_in_view >= messages.size()) first_in_view = 0;
  return true;
}

void Turns::drop_answer() {
  while (open_call() != nullptr && messages.back().role == "tool") messages.pop_back();
  if (!messages.empty() && messages.back().role == "assistant") messages.pop_back();
}

const ToolCall* Turns::open_call() const {
  const auto answer = std::find_if(messages.rbegin(), messages.rend(),
                                   [](const ChatMessage& one) { return one.role != "tool"; });
  const auto results = static_cast<std::size_t>(answer - messages.rbegin());
  if (answer == messages.rend() || results >= answer->tool_calls.size()) return nullptr;
  return &answer->tool_calls[results];
}

std::size_t save_messages(const std::vector<ChatMessage>& messages, const std::string& path,
                          bool may_replace) {
  if (!may_replace && std::filesystem::exists(std::filesystem::symlink_status(path))) {
    throw InvalidRequest(path, "exists already; name another file");
  }
  Json list = Json::array();
  std::size_t images = 0;
  for (const ChatMessage& message : messages) {
    list.push_back(message_json(message));
    if (const auto* parts = std::get_if<std::vector<ContentPart>>(&message.content)) {
      images +=
          std::ranges::count_if(*parts, [](const auto& part) { return part.image.has_value(); });
    }
  }
  replace_file(path, dump_json(Json::object({{"messages", std::move(list)}}), 2) + '\n');
  return images;
}

std::vector<ChatMessage> load_messages(const std::string& path) {
  const Json saved = parse_json(read_text("load", path), path);
  const Json& list = saved.contains("messages") ? saved["messages"] : saved;
  if (!list.is_array()) throw InvalidRequest(path, "has no list of messages");
  return conversation_from_json(Json::object({{"messages", list}})).messages;
}

}  // namespace tokendraw::cli
