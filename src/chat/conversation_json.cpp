#include "chat/conversation_json.h"

#include <nlohmann/json.hpp>

#include "json/fields.h"

namespace tokendraw {
namespace {

decltype(ChatMessage::content) content_from_json(const Json& content, const std::string& path) {
  if (content.is_string()) return content.get<std::string>();
  if (!content.is_array()) refuse_value(content, path, "a string or a list of text parts");
  std::vector<ContentPart> parts;
  for (const Json& part : content) {
    const std::string part_path = path + "[" + std::to_string(parts.size()) + "]";
    require_object(part, part_path);
    const Json& type = member(part, "type");
    if (type != "text") refuse_value(type, part_path + ".type", "\"text\"");
    allow_keys(part, part_path, {"type", "text"});
    parts.push_back({json_as<std::string>(member(part, "text"), part_path + ".text")});
  }
  return parts;
}

std::vector<ChatMessage> messages_from_json(const Json& messages) {
  if (!messages.is_array() || messages.empty()) {
    refuse_value(messages, "messages", "a list of one message or more");
  }
  std::vector<ChatMessage> chat;
  for (const Json& message : messages) {
    const std::string path = "messages[" + std::to_string(chat.size()) + "]";
    allow_keys(message, path, {"role", "content", "name"});
    const Json& name = member(message, "name");
    chat.push_back({
        .role = json_as<std::string>(member(message, "role"), path + ".role"),
        .content = content_from_json(member(message, "content"), path + ".content"),
        .name = name.is_null() ? "" : json_as<std::string>(name, path + ".name"),
    });
  }
  return chat;
}

}  // namespace

Conversation conversation_from_json(const Json& body) {
  Conversation conversation;
  if (const Json& messages = member(body, "messages"); !messages.is_null()) {
    conversation.messages = messages_from_json(messages);
  }
  conversation.options.add_generation_prompt = flag(body, "add_generation_prompt", true);
  if (const Json& variables = member(body, "chat_template_kwargs"); !variables.is_null()) {
    require_object(variables, "chat_template_kwargs");
    conversation.options.variables = dump_json(variables);
  }
  return conversation;
}

}  // namespace tokendraw
