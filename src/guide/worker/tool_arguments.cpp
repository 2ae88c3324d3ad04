#include "guide/worker/tool_arguments.h"

#include <algorithm>

#include "guide/grammar/guide_error.h"
#include "guide/schema/shape.h"

namespace tokendraw::guide {
namespace {

// Each costs one more compilation.
constexpr int kMaxDroppedKeywords = 64;

// False if the error does not lead to a keyword.
bool drop_keyword(Json& schema, const GuideError& error, const std::string& root) {
  if (!error.has_location() || !error.path().starts_with(root)) return false;
  try {
    Json& holder = schema.at(Json::json_pointer(error.path().substr(root.size())));
    return holder.is_object() && holder.erase(error.keyword()) > 0;
  } catch (const Json::exception&) {
    return false;  // The path was cut short.
  }
}

}  // namespace

Rule add_tool_arguments(GrammarRules& rules, const Json& schema, const Json& tool, JsonStyle style,
                        std::vector<std::string>& warnings) {
  const Json* name = member(tool, "name");
  const std::string root = (name != nullptr ? read_string(*name) : "") + "#";
  const Json* strict = member(tool, "strict");
  style.is_object = true;
  style.tags = member(tool, "tags");
  if (const Json* quote = member(tool, "quote")) style.quote = read_string(*quote);
  if (const Json* sorts = member(tool, "sorts_keys")) style.sorts_keys = *sorts == true;
  const auto warn = [&](const std::string& warning) {
    if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
  };

  Json reduced;
  for (int dropped = 0;; ++dropped) {
    try {
      return add_schema(rules, dropped == 0 ? schema : reduced, root, style);
    } catch (const GuideError& error) {
      if (strict == nullptr || *strict != false) throw;
      if (dropped == 0) reduced = schema;
      if (dropped < kMaxDroppedKeywords && drop_keyword(reduced, error, root)) {
        warn(std::string("tools: not enforced: ") + error.what());
        continue;
      }
      warn("tools: the arguments of " + root.substr(0, root.size() - 1) +
           " may be any object: " + error.what());
      return add_schema(rules, Json::object(), root, style);
    }
  }
}

}  // namespace tokendraw::guide
