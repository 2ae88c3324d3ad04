#include "chat/format/answer_guide.h"

#include <nlohmann/json.hpp>

#include "json/values.h"
#include "text/utf8.h"
#include "tokendraw/error.h"

namespace tokendraw::chat {
namespace {

// These move their parts, where a braced list would copy each schema at every level.
Json format_of(const char* type, const char* key, Json value) {
  Json format = Json::object();
  format["type"] = type;
  format[key] = std::move(value);
  return format;
}

// Null stands for no text.
template <class... Parts>
Json sequence_of(Parts... parts) {
  Json elements = Json::array();
  ((parts.is_null() ? void() : elements.push_back(std::move(parts))), ...);
  if (elements.size() == 1) return std::move(elements[0]);
  return format_of("sequence", "elements", std::move(elements));
}

Json one_of(Json options) { return format_of("or", "elements", std::move(options)); }

Json either(Json first, Json second) {
  Json options = Json::array();
  options.push_back(std::move(first));
  options.push_back(std::move(second));
  return one_of(std::move(options));
}

Json exactly(std::string_view text) {
  return text.empty() ? Json() : format_of("const_string", "value", text);
}

Json matching(const std::string& pattern) { return format_of("regex", "pattern", pattern); }

Json marker_format(std::string_view text) {
  const std::size_t hole = text.find_first_of(kHoles);
  if (hole == text.npos) return exactly(text);
  const std::size_t end = std::min(text.find_first_not_of(text[hole], hole), text.size());
  const std::string pattern =
      text[hole] == kIdHole ? "[0-9A-Za-z]{" + std::to_string(end - hole) + "}" : "[0-9]{1,4}";
  return sequence_of(exactly(text.substr(0, hole)), matching(pattern),
                     marker_format(text.substr(end)));
}

Json any_marker(const std::vector<std::string>& spellings) {
  if (spellings.size() == 1) return marker_format(spellings[0]);
  Json options = Json::array();
  for (const std::string& text : spellings) options.push_back(marker_format(text));
  return one_of(std::move(options));
}

// A pattern for the texts that begin with none of `starts`, and with no character of the class
// `not_first`.
std::string without_starts(const std::vector<std::string_view>& starts, std::string not_first) {
  std::map<std::string_view, std::vector<std::string_view>> rests;
  for (std::string_view start : starts) {
    const std::string_view first = take_character(start);
    rests[first].push_back(start);
  }
  std::string pattern = "(?:";
  for (const auto& [first, rest] : rests) {
    const bool is_special = std::string_view(R"(\^$.|?*+()[]{}-)").find(first) != first.npos;
    const std::string escaped = (is_special ? "\\" : "") + std::string(first);
    not_first += escaped;
    if (std::ranges::count(rest, "") == 0) pattern += escaped + without_starts(rest, "") + "|";
  }
  return pattern + "[^" + not_first + R"(](?:[^\n]|\n)*)?)";
}

void set_spacing(Json& format, Spacing spacing) {
  if (spacing != Spacing::free) format["spacing"] = spacing == Spacing::spaced ? " " : "";
}

class GuideWriter {
 public:
  GuideWriter(const AnswerSyntax& syntax, const AnswerRules& rules, std::vector<Json>& schemas)
      : syntax_(syntax), format_(syntax.format), rules_(rules), schemas_(schemas) {}

  Json answer() {
    if (!syntax_.has_content) return sequence_of(lead(), calls());
    if (!format_.trigger.empty() && !syntax_.tools.empty()) {
      return sequence_of(content(), format_of("optional", "content", calls()));
    }
    Json content = this->content();
    if (rules_.content || !format_.content_open.empty()) {
      content = sequence_of(lead(), std::move(content));
    }
    if (syntax_.tools.empty()) return content;
    return either(std::move(content), sequence_of(lead(), calls()));
  }

 private:
  static Json space() { return matching("[ \\n]{0,2}"); }

  Json lead() const { return format_.leading_space ? space() : Json(); }

  Json content() {
    Json body = rules_.content ? guided_content(*rules_.content) : free_content();
    Json close = exactly(format_.content_close);
    // A stop string counts only where the answer may end.
    if (!rules_.content && !close.is_null()) {
      close = format_of("optional", "content", std::move(close));
    }
    return sequence_of(exactly(format_.content_open), std::move(body), std::move(close));
  }

  // Text that the parser will take for neither a call nor the content's end.
  Json free_content() const {
    if (format_.content_open.empty() && format_.trigger.empty()) {
      std::vector<std::string_view> starts(format_.calls.opens.begin(), format_.calls.opens.end());
      for (std::string_view& start : starts) start = start.substr(0, start.find_first_of(kHoles));
      const std::string space = R"( \t\r\n)";
      return matching("[" + space + "]*" + without_starts(starts, space));
    }
    const std::string& end = format_.trigger.empty() ? format_.content_close : format_.trigger;
    return format_of("any_text", "excludes", end.empty() ? Json::array() : Json::array({end}));
  }

  Json guided_content(const GuidedDecoding& guide) {
    using enum GuidedDecoding::Kind;
    if (guide.kind == json || guide.kind == json_object) {
      Json value = format_of("json_schema", "json_schema",
                             guide.kind == json ? parse_json(guide.guide, "guided_decoding")
                                                : Json{{"type", "object"}});
      // Spaced otherwise than a call, it can never be taken for one.
      if (syntax_.resembles_calls) {
        const std::string head = format_.calls.opens[0] + format_.calls.after_names[0];
        set_spacing(value, head.find("\": ") != head.npos ? Spacing::compact : Spacing::spaced);
      }
      return value;
    }
    if (!syntax_.tools.empty()) {
      throw InvalidRequest("guided_decoding",
                           "only JSON can be told apart from a tool call, so this guide needs a "
                           "tool_choice of \"none\"");
    }
    if (guide.kind == regex) return matching(guide.guide);
    if (guide.kind == choice) return any_choice(guide.choices);
    if (guide.kind == grammar) return format_of("grammar", "grammar", guide.guide);
    Json tag = member(parse_json(guide.guide, "guided_decoding"), "format");
    if (!tag.is_null()) return tag;
    throw InvalidRequest("guided_decoding",
                         "this model puts markers around its answer, so a structural tag for it "
                         "needs `format`, not `structures`");
  }

  static Json any_choice(const std::vector<std::string>& choices) {
    Json options = Json::array();
    for (const std::string& choice : choices) {
      options.push_back(format_of("const_string", "value", choice));
    }
    return one_of(std::move(options));
  }

  Json calls() {
    Json options = Json::array();
    for (std::size_t i = 0; i < rules_.tools.size(); ++i) {
      const Tool& tool = rules_.tools[i];
      Json tag = format_of("tag", "begin", tool.name);
      tag["end"] = "";
      tag["content"] = sequence_of(any_marker(format_.calls.after_names),
                                   arguments(tool, std::move(schemas_[i])));
      options.push_back(std::move(tag));
    }
    // Some models break the line before their EOS, which must not commit them to another call.
    return sequence_of(any_marker(format_.calls.opens), list_of(std::move(options)),
                       marker_format(format_.calls.close),
                       format_.calls.next.empty() ? Json() : space());
  }

  Json list_of(Json tags) const {
    const std::string& next = format_.calls.next;
    if (next.empty()) return one_of(std::move(tags));
    // A separator is one fixed text, so one with holes takes a second copy of the schemas.
    if (next.find_first_of(kHoles) != next.npos) {
      const Json call = one_of(std::move(tags));
      return sequence_of(call,
                         format_of("star", "content", sequence_of(marker_format(next), call)));
    }
    Json list = format_of("tags_with_separator", "separator", next);
    list["at_least_one"] = true;
    list["tags"] = std::move(tags);
    return list;
  }

  Json arguments(const Tool& tool, Json schema) const {
    const bool is_forced = rules_.mode == CallMode::required && rules_.tools.size() == 1;
    Json format = format_of("json_schema", "arguments",
                            {{"name", tool.name}, {"strict", tool.strict || is_forced}});
    set_spacing(format, format_.spacing);
    if (!format_.quote.empty()) format["arguments"]["quote"] = format_.quote;
    if (format_.sorts_keys) format["arguments"]["sorts_keys"] = true;
    if (const std::optional<ArgumentTags>& tags = format_.tags) {
      const ArgumentTypes& types = syntax_.tools.at(tool.name);
      Json::object_t named;
      for (const auto& [key, bits] : types.named) named.emplace_back(key, type_names(bits));
      format["arguments"]["tags"] = {
          {"before_key", tags->before_key},         {"before_string", tags->before_string},
          {"before_json", tags->before_json},       {"after_value", tags->after_value},
          {"python_words", tags->python_words},     {"types", std::move(named)},
          {"other_types", type_names(types.others)}};
    }
    format["json_schema"] = std::move(schema);
    return format;
  }

  const AnswerSyntax& syntax_;
  const AnswerFormat& format_;
  const AnswerRules& rules_;
  std::vector<Json>& schemas_;
};

}  // namespace

GuidedDecoding answer_guide(const AnswerSyntax& syntax, const AnswerRules& rules,
                            std::vector<Json>& schemas) {
  const Json format = GuideWriter(syntax, rules, schemas).answer();
  return {.kind = GuidedDecoding::Kind::structural_tag,
          .guide = "{\"format\":" + dump_json(format) + "}"};
}

}  // namespace tokendraw::chat
