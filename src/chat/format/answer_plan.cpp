#include "chat/format/answer_plan.h"

#include <nlohmann/json.hpp>

#include "chat/format/answer_guide.h"
#include "json/values.h"
#include "tokendraw/error.h"

namespace tokendraw::chat {
namespace {

// As a schema, one that lists no property takes any. As a function, it takes none.
bool has_no_parameters(const Json& schema) {
  const auto says_nothing = [](const auto& entry) {
    const auto& [key, value] = entry;
    return key == "type" || key == "title" || key == "description" || key == "$schema" ||
           ((key == "properties" || key == "required") && value.empty());
  };
  return (schema.empty() || schema.contains("properties")) &&
         std::ranges::all_of(schema.get_ref<const Json::object_t&>(), says_nothing);
}

Json schema_of(const Tool& tool) {
  Json schema = tool.parameters.empty() ? Json::object() : parse_json(tool.parameters, "tools");
  const Json& type = member(schema, "type");
  if (!schema.is_object() ||
      (!type.is_null() && std::count(type.begin(), type.end(), "object") == 0)) {
    throw InvalidRequest("tools", "the parameters of " + describe_json(tool.name) +
                                      " must be the JSON Schema of an object");
  }
  if (has_no_parameters(schema)) schema["additionalProperties"] = false;
  schema["type"] = "object";
  return schema;
}

void check_name(const CallSyntax& calls, const std::string& name) {
  if (name.empty()) throw InvalidRequest("tools", "a name must not be empty");
  for (const char byte : name) {
    if (calls.fits_name(byte)) continue;
    throw InvalidRequest("tools", "this model cannot call " + describe_json(name) +
                                      ", because the name holds " +
                                      describe_json(std::string(1, byte)));
  }
}

}  // namespace

AnswerPlan plan_answer(const AnswerFormat& format, const AnswerRules& rules) {
  const bool has_tools = !rules.tools.empty();
  if (has_tools && !format.problem.empty()) throw InvalidRequest("tools", format.problem);
  if (!has_tools && rules.mode == CallMode::required) {
    throw InvalidRequest("tool_choice", "requires a call, but there is no tool to call");
  }
  const bool wraps =
      (has_tools || format.wraps_without_tools) &&
      (!format.content_close.empty() || (!format.content_open.empty() && !rules.continued));
  const bool may_call = has_tools && rules.mode != CallMode::none;
  if (!may_call && !wraps && (!has_tools || rules.content)) return {rules.content, {}};

  const auto syntax = std::make_shared<AnswerSyntax>(AnswerSyntax{format});
  AnswerFormat& own = syntax->format;
  std::vector<Json> schemas;
  for (const Tool& tool : may_call ? std::span(rules.tools) : std::span<const Tool>()) {
    check_name(format.calls, tool.name);
    schemas.push_back(schema_of(tool));
    const bool needs_types = format.tags && !format.tags->marks_types();
    const ArgumentTypes types = needs_types ? argument_types(schemas.back()) : ArgumentTypes{};
    if (!syntax->tools.emplace(tool.name, types).second) {
      throw InvalidRequest("tools", "two are named " + describe_json(tool.name));
    }
  }
  syntax->has_content = rules.mode != CallMode::required;
  if (rules.continued) {
    own.content_open.clear();
    own.leading_space = false;
  }
  if (!rules.parallel) own.calls.next.clear();
  // Guided content could hold the trigger, so then an answer is either content or calls.
  if (rules.content || !syntax->has_content) own.trigger.clear();
  syntax->resembles_calls = may_call && syntax->has_content && rules.content &&
                            own.content_open.empty() && format.trigger.empty();
  return {answer_guide(*syntax, rules, schemas), AnswerParser(syntax)};
}

}  // namespace tokendraw::chat
