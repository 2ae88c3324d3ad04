#include "server/openai/responses/tools.h"

#include <utility>

#include "chat/conversation_json.h"
#include "json/fields.h"

namespace tokendraw::server::openai::responses {
namespace {

// Each of its functions repeats it.
constexpr std::size_t kMaxNamespaceBytes = 128;

std::string name_in(std::string_view space, const std::string& name) {
  return space.empty() ? name : std::string(space) + "__" + name;
}

void require_function(const Json& tool, const std::string& path) {
  if (const Json& type = member(tool, "type"); type != "function") {
    refuse_value(type, path + ".type", "\"function\" (there are no hosted or custom tools)");
  }
}

Tool read_function(const Json& tool, const std::string& path) {
  require_function(tool, path);
  if (tool.contains("function")) {
    throw InvalidRequest(path + ".function",
                         "belongs to /v1/chat/completions; put its keys beside type");
  }
  // The last three are for OpenAI's hosted tools, which search for functions and call them.
  allow_keys(tool, path,
             {"type", "name", "description", "parameters", "strict", "defer_loading",
              "allowed_callers", "output_schema"});
  return tool_from_json(tool, path);
}

void read_namespace(const Json& group, const std::string& path, std::vector<Tool>& tools,
                    NamespacedFunctions& namespaced) {
  allow_keys(group, path, {"type", "name", "description", "tools"});
  const std::string space = text_member(group, path, "name");
  if (space.empty() || space.size() > kMaxNamespaceBytes) {
    throw InvalidRequest(path + ".name",
                         "must have from 1 to " + std::to_string(kMaxNamespaceBytes) + " bytes");
  }
  const std::size_t first = tools.size();
  for_each_object(member(group, "tools"), path + ".tools", [&](const Json& sent, const auto& at) {
    Tool& tool = tools.emplace_back(read_function(sent, at));
    const std::string name = std::exchange(tool.name, name_in(space, tool.name));
    namespaced[tool.name] = {space, name};
  });
  // The model reads the group's description once, ahead of its first function's.
  const std::string description = text_or_empty(group, path, "description");
  if (first < tools.size() && !description.empty())
    tools[first].description.insert(0, description + "\n\n");
}

// It searches only the provider's own index, and we have none. Codex sends it by default.
bool is_offline_search(const Json& tool) {
  return member(tool, "type") == "web_search" && member(tool, "external_web_access") == false;
}

std::string read_choice_name(const Json& choice, const std::string& path) {
  require_function(choice, path);
  return read_function_name(choice, path);
}

}  // namespace

Json read_tools(const Json& body, ChatOptions& options, NamespacedFunctions& namespaced) {
  Json offered = Json::array();
  for_each_object(member(body, "tools"), "tools", [&](const Json& tool, const std::string& path) {
    if (is_offline_search(tool)) return;
    if (member(tool, "type") == "namespace") {
      read_namespace(tool, path, options.tools, namespaced);
    } else {
      options.tools.push_back(read_function(tool, path));
    }
    offered.push_back(tool);
  });
  if (const Json& choice = member(body, "tool_choice"); !choice.is_null()) {
    options.tool_choice = tool_choice_from_json(choice, read_choice_name);
  }
  return offered;
}

std::string read_function_name(const Json& object, const std::string& path) {
  return name_in(text_or_empty(object, path, "namespace"), text_member(object, path, "name"));
}

}  // namespace tokendraw::server::openai::responses
