#include "guide/worker/to_grammar.h"

#include <xgrammar/tokenizer_info.h>

#include "guide/grammar/guide_error.h"
#include "guide/grammar/regex.h"
#include "guide/schema/json_grammar.h"
#include "guide/schema/shape.h"
#include "guide/worker/ebnf.h"
#include "guide/worker/tool_arguments.h"
#include "text/utf8.h"

namespace tokendraw::guide {
namespace {

Rule add_regex(GrammarRules& rules, const std::string& pattern) {
  const Language text =
      compile_regex(rules.languages(), pattern, Extent::whole, Interpretation::narrow);
  if (!rules.languages().is_live(text)) throw GuideError("no text matches the pattern");
  return rules.add({text});
}

Rule add_choices(GrammarRules& rules, const std::vector<std::string>& choices) {
  if (choices.empty()) throw GuideError("there is nothing to choose from");
  std::vector<Language> texts;
  texts.reserve(choices.size());
  for (const std::string& choice : choices) texts.push_back(rules.languages().literal(choice));
  return rules.add({rules.languages().unite(texts)});
}

// xgrammar would read only as far as a NUL.
std::string checked_ebnf(std::string ebnf) {
  if (decode_utf8(ebnf).find(U'\0') != std::u32string::npos) {
    throw GuideError("a grammar must write NUL as \\x00");
  }
  return ebnf;
}

bool is_set(const Json& object, const char* key) {
  const Json* value = member(object, key);
  return value != nullptr && !value->empty();
}

// xgrammar reads the tree of formats. Its schemas and patterns are ours to compile, so each is
// replaced by a placeholder first.
class TagLowering {
 public:
  TagLowering(GrammarRules& rules, const TokenTexts& tokens, std::vector<std::string>& warnings)
      : rules_(rules), tokens_(tokens), warnings_(warnings) {}

  Rule add(Json tag) {
    const bool has_structures = is_set(tag, "structures");
    if (has_structures == is_set(tag, "format")) {
      throw GuideError("a structural tag needs either `format`, or `structures` and `triggers`");
    }
    if (!has_structures) lower(tag["format"], "#/format");
    const Json lowered{
        {"format", has_structures ? from_structures(tag) : std::move(tag["format"])}};
    std::optional<xgrammar::TokenizerInfo> names;  // Slow to make, and seldom needed.
    if (names_tokens_) names.emplace(tokens_.pieces);
    const auto parsed = xgrammar::Grammar::FromStructuralTag(lowered.dump(), names);
    if (const auto* error = std::get_if<xgrammar::StructuralTagError>(&parsed)) {
      throw GuideError(std::visit([](const auto& cause) { return cause.what(); }, *error));
    }
    return add_parsed(rules_, std::get<xgrammar::Grammar>(parsed), tokens_, placeholders_);
  }

 private:
  Json placeholder(Rule rule) {
    const std::string text = "\U0010FFFE" + std::to_string(rule.id);  // Unicode keeps it for this.
    placeholders_.emplace(text, rule);
    return {{"type", "const_string"}, {"value", text}};
  }

  // xgrammar infers a missing `type` from the other keys, so they are what counts here.
  void lower(Json& format, const std::string& path) {
    if (!format.is_structured()) return;
    const Json* type = member(format, "type");
    const auto may_be = [&](const char* name) { return type == nullptr || *type == name; };
    const Json* schema = member(format, "json_schema");
    const Json* pattern = member(format, "pattern");
    if (schema != nullptr && (may_be("json_schema") || may_be("qwen_xml_parameter"))) {
      if (!may_be("json_schema") || (is_set(format, "style") && format["style"] != "json")) {
        throw GuideError("style", path, "only the style \"json\" can be enforced");
      }
      for (const char* key : {"excludes", "max_whitespace_cnt"}) {
        if (is_set(format, key)) throw GuideError(key, path, "cannot be enforced with a schema");
      }
      format = placeholder(add_schema_format(format, *schema, path));
    } else if (pattern != nullptr && pattern->is_string() && may_be("regex")) {
      format = placeholder(blaming("pattern", path, [&] { return add_regex(rules_, *pattern); }));
    } else {
      if (const Json* grammar = member(format, "grammar"); grammar && grammar->is_string()) {
        blaming("grammar", path, [&] { return checked_ebnf(*grammar); });
      }
      names_tokens_ =
          names_tokens_ || member(format, "token") ||
          (type && type->is_string() && read_string(*type).find("token") != std::string::npos);
      for (const auto& [key, part] : format.items()) lower(part, path + "/" + key);
    }
  }

  // `spacing` and `arguments` are our own keys, for src/chat/format.
  Rule add_schema_format(const Json& format, const Json& schema, const std::string& path) {
    JsonStyle style;
    if (const Json* spacing = member(format, "spacing")) {
      style.spacing = read_string(*spacing);
      if (!style.spacing->empty() && style.spacing != " ")
        throw GuideError("spacing", path, "must be a space or empty");
    }
    const Json* tool = member(format, "arguments");
    return tool != nullptr ? add_tool_arguments(rules_, schema, *tool, style, warnings_)
                           : add_schema(rules_, schema, path + "/json_schema", style);
  }

  // {"structures": [{"begin", "schema", "end"}], "triggers"} as a format.
  Json from_structures(const Json& tag) {
    const Json& structures = tag.at("structures");
    if (!structures.is_array()) throw GuideError("structures", "#", "must be an array");
    Json tags = Json::array();
    for (const Json& structure : structures) {
      const std::string path = "#/structures/" + std::to_string(tags.size());
      for (const char* key : {"begin", "end"}) {
        if (!member(structure, key)) throw GuideError(key, path, "is missing");
      }
      const Json* schema = member(structure, "schema");
      const Json any(true);
      const Rule content =
          add_schema(rules_, schema && !schema->is_null() ? *schema : any, path + "/schema");
      tags.push_back({{"type", "tag"},
                      {"begin", structure["begin"]},
                      {"content", placeholder(content)},
                      {"end", structure["end"]}});
    }
    if (!member(tag, "triggers")) throw GuideError("triggers", "#", "is missing");
    return {{"type", "triggered_tags"}, {"triggers", tag["triggers"]}, {"tags", tags}};
  }

  GrammarRules& rules_;
  const TokenTexts& tokens_;
  std::vector<std::string>& warnings_;
  Placeholders placeholders_;
  bool names_tokens_ = false;
};

// Adds the guide's strings to `text`, without the escapes that could hide a token's name.
void collect_strings(const Json& value, std::string& text) {
  if (value.is_string()) text += read_string(value) + '\n';
  if (!value.is_structured()) return;
  for (const Json& part : value) collect_strings(part, text);
}

}  // namespace

Grammar to_grammar(const GuidedDecoding& guide, const TokenTexts& tokens,
                   std::vector<std::string>* warnings) {
  using enum GuidedDecoding::Kind;
  std::vector<std::string> unheard;
  GrammarRules rules;
  Rule root{};
  std::string text;
  if (guide.kind == json || guide.kind == structural_tag) {
    Json value = parse_json(guide.guide);
    collect_strings(value, text);
    root = guide.kind == json
               ? add_schema(rules, value, "#")
               : TagLowering(rules, tokens, warnings ? *warnings : unheard).add(std::move(value));
  } else if (guide.kind == json_object) {
    root = add_schema(rules, {{"type", "object"}}, "#");
  } else if (guide.kind == choice) {
    for (const std::string& each : guide.choices) text += each + '\n';
    root = add_choices(rules, guide.choices);
  } else if (guide.kind == regex) {
    std::ranges::remove_copy(guide.guide, std::back_inserter(text), '\\');
    root = add_regex(rules, guide.guide);
  } else {
    text = checked_ebnf(std::string(without_bom(guide.guide)));
    root = add_parsed(rules, xgrammar::Grammar::FromEBNF(text), tokens);
  }
  Grammar result = std::move(rules).finish(root);
  std::ranges::copy_if(tokens.special, std::back_inserter(result.named_tokens),
                       [&](TokenId token) { return text.find(tokens.pieces[token]) != text.npos; });
  return result;
}

}  // namespace tokendraw::guide
