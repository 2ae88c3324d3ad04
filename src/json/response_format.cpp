#include "json/response_format.h"

#include "json/fields.h"

namespace tokendraw {
namespace {

using Kind = GuidedDecoding::Kind;

// The one key beside `type`.
const Json& payload(const Json& format, const std::string& path, std::string_view key) {
  allow_keys(format, path, {"type", key});
  return member(format, key);
}

GuidedDecoding schema_guide(const Json& schema, const std::string& path) {
  require_object(schema, path);
  return {Kind::json, dump_json(schema)};
}

GuidedDecoding text_guide(Kind kind, const Json& format, const std::string& path,
                          const std::string& key) {
  return {kind, json_as<std::string>(payload(format, path, key), path + "." + key)};
}

}  // namespace

std::optional<GuidedDecoding> read_response_format(const Json& format, const std::string& path) {
  if (format.is_null()) return std::nullopt;
  require_object(format, path);
  const Json& type = member(format, "type");
  // The Responses API has the wrapper's keys beside the type, and llama.cpp a schema beside either.
  if (((type == "json_object" || type == "json_schema") && !member(format, "schema").is_null()) ||
      (type == "json_schema" && member(format, "json_schema").is_null() &&
       format.contains("name"))) {
    allow_keys(format, path, {"type", "schema", "name", "description", "strict"});
    return schema_guide(member(format, "schema"), path + ".schema");
  }
  if (type == "text" || type == "json_object") {
    allow_keys(format, path, {"type"});
    return type == "text" ? std::nullopt : std::optional(GuidedDecoding{Kind::json_object});
  }
  if (type == "json") return schema_guide(payload(format, path, "schema"), path + ".schema");
  if (type == "regex") return text_guide(Kind::regex, format, path, "regex");
  if (type == "ebnf") return text_guide(Kind::grammar, format, path, "ebnf");
  if (type == "json_schema") {
    const std::string wrapper_path = path + ".json_schema";
    const Json& wrapper = payload(format, path, "json_schema");
    // JSON Schema has none of these keywords, so they mark OpenAI's wrapper.
    if (!wrapper.contains("schema") && !wrapper.contains("name") && !wrapper.contains("strict")) {
      return schema_guide(wrapper, wrapper_path);
    }
    if (!wrapper.contains("schema") && wrapper.contains("type"))
      return schema_guide(wrapper, wrapper_path);
    allow_keys(wrapper, wrapper_path, {"schema", "name", "description", "strict"});
    return schema_guide(member(wrapper, "schema"), wrapper_path + ".schema");
  }
  if (type == "structural_tag") {
    allow_keys(format, path, {"type", "format", "structures", "triggers"});
    Json tag;
    for (const auto& [key, value] : members_of(format, path)) {
      if (!value.is_null()) tag[key] = value;
    }
    return GuidedDecoding{Kind::structural_tag, dump_json(tag)};
  }
  refuse_value(type, path + ".type",
               "text, json_object, json_schema, json, regex, ebnf or structural_tag");
}

void set_response_format(SamplingParams& params, std::optional<GuidedDecoding> guide,
                         const std::string& path) {
  if (!guide) return;
  if (params.guided_decoding) throw InvalidRequest(path, "cannot be combined with guided_decoding");
  params.guided_decoding = std::move(guide);
}

}  // namespace tokendraw
