#include "cli/param_flags.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/input.h"
#include "json/params_json.h"
#include "json/request_json.h"
#include "tokendraw/error.h"

// A flag's text becomes JSON, so that it meets the checks that every other protocol's values meet.
namespace tokendraw::cli {
namespace {

template <typename Number>
std::optional<Number> whole_number(std::string_view text) {
  Number number{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || stop != text.data() + text.size()) return std::nullopt;
  return number;
}

Json scalar_from_text(std::string_view text) {
  if (text == "true" || text == "false") return text == "true";
  const std::string_view digits = text.substr(text.starts_with('+') ? 1 : 0);
  if (const auto number = whole_number<std::int64_t>(digits)) return *number;
  if (const auto number = whole_number<std::uint64_t>(digits)) return *number;
  if (const auto number = whole_number<double>(digits)) return *number;
  return text;
}

std::vector<std::string_view> comma_separated(std::string_view text) {
  std::vector<std::string_view> items;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    std::string_view item = text.substr(start, end - start);
    while (item.starts_with(' ')) item.remove_prefix(1);
    while (item.ends_with(' ')) item.remove_suffix(1);
    items.push_back(item);
    start = end + 1;
  }
  return items;
}

Json list_from_text(std::string_view text) {
  Json list = Json::array();
  for (const std::string_view item : comma_separated(text)) list.push_back(scalar_from_text(item));
  return list;
}

Json biases_from_text(std::string_view text) {
  Json::object_t biases;
  for (const std::string_view item : comma_separated(text)) {
    const std::size_t sign = item.find_first_of("=:");
    const std::string_view bias = sign == item.npos ? "" : item.substr(sign + 1);
    biases.emplace_back(item.substr(0, sign), scalar_from_text(bias));
  }
  return biases;
}

struct Syntax {
  const char* value_name;
  Json (*read)(std::string_view text);
  bool takes_json = false;
};

struct SyntaxOf {
  template <typename T>
  using List = ParamField<std::vector<T>>;

  Syntax operator()(ParamField<bool>) const { return {"", scalar_from_text}; }
  Syntax operator()(ParamField<double>) const { return {"X", scalar_from_text}; }
  Syntax operator()(ParamField<std::int64_t>) const { return {"N", scalar_from_text}; }
  Syntax operator()(ParamField<std::uint64_t>) const { return {"N", scalar_from_text}; }
  Syntax operator()(ParamField<TokenId>) const { return {"ID", scalar_from_text}; }
  Syntax operator()(ParamField<LogprobsMode>) const { return {"raw|processed", scalar_from_text}; }
  Syntax operator()(ParamField<EarlyStopping>) const {
    return {"false|true|never", scalar_from_text};
  }
  Syntax operator()(ParamField<GuidedDecoding>) const { return {"JSON", scalar_from_text, true}; }
  Syntax operator()(ParamField<std::map<TokenId, double>>) const {
    return {"ID=X,...", biases_from_text, true};
  }
  Syntax operator()(List<TokenId>) const { return {"ID,...", list_from_text, true}; }
  Syntax operator()(List<std::int64_t>) const { return {"N,...", list_from_text, true}; }
  Syntax operator()(List<float>) const { return {"X,...", list_from_text, true}; }
  Syntax operator()(ParamField<std::string>) const {
    return {"TEXT", [](std::string_view text) { return Json(text); }};
  }
  Syntax operator()(List<std::string>) const { return (*this)(ParamField<std::string>()); }
  Syntax operator()(List<std::vector<TokenId>>) const {
    return {"ID,...", [](std::string_view text) { return Json::array({list_from_text(text)}); },
            true};
  }
};

Json flag_value(const std::string& name, const Syntax& syntax, const std::string& text) {
  if (!syntax.takes_json) return syntax.read(text);
  if (text.starts_with('@')) return parse_json(read_text(name, text.substr(1)), name);
  return text.starts_with('[') || text.starts_with('{') ? parse_json(text, name)
                                                        : syntax.read(text);
}

// What a flag that comes again does: lists and maps grow, and other values are replaced.
template <typename T>
void combine(T& value, T next) {
  value = std::move(next);
}

template <typename T>
void combine(std::vector<T>& list, std::vector<T> more) {
  std::ranges::move(more, std::back_inserter(list));
}

void combine(std::map<TokenId, double>& biases, const std::map<TokenId, double>& more) {
  for (const auto& [id, bias] : more) biases[id] = bias;
}

void combine(GuidedDecoding& guided, GuidedDecoding next) {
  if (guided.kind != GuidedDecoding::Kind::choice || next.kind != guided.kind) {
    throw InvalidRequest("guided_decoding", "takes one constraint, but got " +
                                                std::string(to_string(guided.kind)) + " and " +
                                                std::string(to_string(next.kind)));
  }
  combine(guided.choices, std::move(next.choices));
}

void add_value(SamplingParams& params, const Parameter& parameter, const Json& value) {
  SamplingParams read;
  set_param(read, parameter, value);
  std::visit(
      [&](auto member) {
        if (params.*member && read.*member) {
          combine(*(params.*member), std::move(*(read.*member)));
        } else {
          params.*member = std::move(read.*member);
        }
      },
      parameter.field);
}

Option param_flag(const Parameter& parameter, SamplingParams& params) {
  const std::string name(parameter.name);
  const Syntax syntax = std::visit(SyntaxOf{}, parameter.field);
  const auto set = [name, syntax, &parameter, &params](const std::string& text) {
    add_value(params, parameter, flag_value(name, syntax, text));
  };
  Option flag{name, syntax.value_name, std::string(parameter.help), set};
  flag.when_unset = parameter.when_unset;
  return flag;
}

Options guide_flags(SamplingParams& params) {
  const auto guide = [&params](const char* kind, Json (*read)(const std::string&)) {
    return [&params, kind, read](const std::string& text) {
      if (text == "false" && std::string_view(kind) == "json_object") return;
      add_value(params, *find_parameter("guided_decoding"), Json::object({{kind, read(text)}}));
    };
  };
  using Text = const std::string&;
  return {
      {"json_schema", "FILE|TEXT", "The text is JSON that satisfies this schema",
       guide("json",
             [](Text text) {
               return parse_json(text_or_file("json_schema", text, "{"), "json_schema");
             })},
      {"json_object", "", "The text is any JSON object",
       guide("json_object", [](Text text) { return scalar_from_text(text); })},
      {"regex", "PATTERN", "The whole text matches this pattern",
       guide("regex", [](Text text) { return Json(text); })},
      {"choice", "TEXT", "The text is one of these; give the flag once for each",
       guide("choice", [](Text text) { return Json::array({text}); })},
      {"grammar", "FILE|TEXT", "The text follows this EBNF grammar, from its rule root",
       guide("grammar", [](Text text) { return Json(text_or_file("grammar", text, "::=")); })},
      {"structural_tag", "FILE|TEXT", "The text is free but for the parts that these tags describe",
       guide("structural_tag",
             [](Text text) {
               return parse_json(text_or_file("structural_tag", text, "{"), "structural_tag");
             })},
  };
}

}  // namespace

void add_param_flags(Options& flags, SamplingParams& params) {
  const std::array<std::pair<ParamScope, const char*>, 3> groups{{
      {ParamScope::sampling, "SAMPLING (greedy if none is set)"},
      {ParamScope::always, "ANY STRATEGY"},
      {ParamScope::beam_search, "WITH --use-beam-search"},
  }};
  for (const auto& [scope, heading] : groups) {
    for (const Parameter& parameter : parameters()) {
      if (parameter.scope == scope) add_group(flags, heading, {param_flag(parameter, params)});
    }
  }
  add_group(flags, kGuideGroup, guide_flags(params));
}

Draft parse_draft_flag(const std::string& text) {
  return draft_from_json(flag_value("draft", {"", list_from_text, true}, text));
}

}  // namespace tokendraw::cli
