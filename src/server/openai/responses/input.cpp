#include "server/openai/responses/input.h"

#include "json/fields.h"
#include "json/image_json.h"
#include "server/openai/responses/tools.h"

namespace tokendraw::server::openai::responses {
namespace {

// One string, or each text and image. Their other keys, such as annotations, change no prompt.
std::vector<ContentPart> read_parts(const Json& item, const std::string& item_path,
                                    const std::string& key) {
  const Json& content = member(item, key);
  const std::string path = item_path + "." + key;
  if (content.is_string()) return {{content.get<std::string>()}};
  if (!content.is_array()) refuse_value(content, path, "a string or a list of parts");
  return list_of(content, path, [](const Json& part, const std::string& part_path) -> ContentPart {
    const Json& type = member(part, "type");
    if (type == "input_image") {
      UnsupportedFields{.problem = "is not supported, since this server stores nothing"}.check(
          part_path + ".file_id", member(part, "file_id"));
      return {.image = image_from_json(member(part, "image_url"), part_path + ".image_url")};
    }
    if (type != "input_text" && type != "output_text" && type != "text" && type != "refusal" &&
        type != "reasoning_text" && type != "summary_text") {
      refuse_value(type, part_path + ".type", "input_text, input_image or output_text");
    }
    return {text_member(part, part_path, type == "refusal" ? "refusal" : "text")};
  });
}

class Turns {
 public:
  void add_item(const Json& item, const std::string& path) {
    const Json& type = member(item, "type");
    if (type == "item_reference" || (item.size() == 1 && item.contains("id"))) {
      throw InvalidRequest(path,
                           "is an item_reference, and this server stores nothing; send the item");
    }
    if (type.is_null() || type == "message") {
      const Json& role = member(item, "role");
      if (role != "user" && role != "assistant" && role != "system" && role != "developer") {
        refuse_value(role, path + ".role", "user, assistant, system or developer");
      }
      add_message(role.get<std::string>(), read_parts(item, path, "content"));
    } else if (type == "reasoning") {
      add_reasoning(item, path);
    } else if (type == "function_call") {
      const std::string arguments = text_member(item, path, "arguments");
      assistant().tool_calls.push_back({.id = text_member(item, path, "call_id"),
                                        .name = read_function_name(item, path),
                                        .arguments = arguments.empty() ? "{}" : arguments});
    } else if (type == "function_call_output") {
      start("tool").tool_call_id = text_member(item, path, "call_id");
      add_parts(read_parts(item, path, "output"));
    } else {
      refuse_value(type, path + ".type",
                   "message, function_call, function_call_output or reasoning");
    }
  }

  void add_message(const std::string& role, std::vector<ContentPart> parts) {
    if (role == "assistant") {
      assistant();
    } else if (instructs(role) && messages_.size() == 1 && instructs(messages_.front().role)) {
      parts.emplace(parts.begin());  // A blank line.
    } else {
      start(role);
    }
    add_parts(std::move(parts));
  }

  std::vector<ChatMessage> take() { return std::move(messages_); }

 private:
  static bool instructs(std::string_view role) { return role == "system" || role == "developer"; }

  ChatMessage& start(std::string role) {
    messages_.push_back({.role = std::move(role), .content = std::vector<ContentPart>()});
    return messages_.back();
  }

  ChatMessage& assistant() {
    const bool goes_on = !messages_.empty() && messages_.back().role == "assistant";
    return goes_on ? messages_.back() : start("assistant");
  }

  void add_parts(std::vector<ContentPart> parts) {
    std::ranges::move(
        parts, std::back_inserter(std::get<std::vector<ContentPart>>(messages_.back().content)));
  }

  // Some clients keep only a summary. Only another server could read `encrypted_content`.
  void add_reasoning(const Json& item, const std::string& path) {
    const char* key = member(item, "content").empty() ? "summary" : "content";
    if (member(item, key).empty()) return;
    for (const ContentPart& part : read_parts(item, path, key)) {
      if (part.image) throw InvalidRequest(path, "is reasoning, which holds no image");
      std::string& reasoning = assistant().reasoning_content;
      if (!reasoning.empty()) reasoning += '\n';
      reasoning += part.text;
    }
  }

  std::vector<ChatMessage> messages_;
};

}  // namespace

std::vector<ChatMessage> read_input(const Json& body) {
  Turns turns;
  auto instructions = optional_member<std::string>(body, "instructions").value_or("");
  if (!instructions.empty()) turns.add_message("system", {{std::move(instructions)}});
  const Json& input = member(body, "input");
  if (input.is_string()) {
    turns.add_message("user", {{input.get<std::string>()}});
  } else if (input.is_array()) {
    for_each_object(input, "input",
                    [&](const Json& item, const auto& path) { turns.add_item(item, path); });
  } else if (!input.is_null()) {
    refuse_value(input, "input", "a string or a list of items");
  }
  return turns.take();
}

}  // namespace tokendraw::server::openai::responses
