#include "json/response_format.h"

#include "json/fields.h"

namespace tokendraw {
namespace {

using Kind = GuidedDecoding::Kind;

const std::string kFormat = "response_format";

// The one key beside `type`.
const Json& payload(const Json& format, std::string_view key) {
  allow_keys(format, kFormat, {"type", key});
  return member(format, key);
}

GuidedDecoding schema_guide(const Json& schema, const std::string& path) {
  require_object(schema, path);
  return {Kind::json, dump_json(schema)};
}

GuidedDecoding text_guide(Kind kind, const Json& format, const std::string& key) {
  return {kind, json_as<std::string>(payload(format, key), kFormat + "." + key)};
}

}  // namespace

std::optional<GuidedDecoding> read_response_format(const Json& format) {
  if (format.is_null()) return std::nullopt;
  require_object(format, kFormat);
  const Json& type = member(format, "type");
  // llama.cpp takes a schema beside either of OpenAI's types.
  if ((type == "json_object" || type == "json_schema") && !member(format, "schema").is_null()) {
    return schema_guide(payload(format, "schema"), kFormat + ".schema");
  }
  if (type == "text" || type == "json_object") {
    allow_keys(format, kFormat, {"type"});
    return type == "text" ? std::nullopt : std::optional(GuidedDecoding{Kind::json_object});
  }
  if (type == "json") return schema_guide(payload(format, "schema"), kFormat + ".schema");
  if (type == "regex") return text_guide(Kind::regex, format, "regex");
  if (type == "ebnf") return text_guide(Kind::grammar, format, "ebnf");
  if (type == "json_schema") {
    const std::string path = kFormat + ".json_schema";
    const Json& wrapper = payload(format, "json_schema");
    // JSON Schema has none of these keywords, so they mark OpenAI's wrapper.
    if (!wrapper.contains("schema") && !wrapper.contains("name") && !wrapper.contains("strict")) {
      return schema_guide(wrapper, path);
    }
    if (!wrapper.contains("schema") && wrapper.contains("type")) return schema_guide(wrapper, path);
    allow_keys(wrapper, path, {"schema", "name", "description", "strict"});
    return schema_guide(member(wrapper, "schema"), path + ".schema");
  }
  if (type == "structural_tag") {
    allow_keys(format, kFormat, {"type", "format", "structures", "triggers"});
    Json tag;
    for (const auto& [key, value] : members_of(format, kFormat)) {
      if (!value.is_null()) tag[key] = value;
    }
    return GuidedDecoding{Kind::structural_tag, dump_json(tag)};
  }
  refuse_value(type, kFormat + ".type",
               "text, json_object, json_schema, json, regex, ebnf or structural_tag");
}

void set_response_format(SamplingParams& params, std::optional<GuidedDecoding> guide) {
  if (!guide) return;
  if (params.guided_decoding)
    throw InvalidRequest(kFormat, "cannot be combined with guided_decoding");
  params.guided_decoding = std::move(guide);
}

}  // namespace tokendraw
