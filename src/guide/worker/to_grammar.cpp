#include "guide/worker/to_grammar.h"

#include "guide/grammar/guide_error.h"
#include "guide/grammar/regex.h"
#include "guide/grammar/rule_writer.h"
#include "guide/schema/json_grammar.h"
#include "text/utf8.h"

namespace tokendraw::guide {
namespace {

std::string regex_to_ebnf(const std::string& pattern) {
  Languages languages;
  GrammarRules rules;
  const Language language =
      compile_regex(languages, pattern, Extent::whole, Interpretation::narrow);
  const Rule root = RuleWriter(languages, rules).text(language);
  if (!rules.productive()[root.id]) throw GuideError("no text matches the pattern");
  return rules.to_ebnf(root);
}

std::string choices_to_ebnf(const std::vector<std::string>& choices) {
  if (choices.empty()) throw GuideError("there is nothing to choose from");
  GrammarRules rules;
  const Rule root = rules.add();
  for (const std::string& choice : choices) rules.allow(root, {terminal(choice)});
  return rules.to_ebnf(root);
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

// Replaces each schema and pattern in a tree of formats by its grammar. xgrammar infers a missing
// `type` from the other keys, so they are what counts here.
void lower_formats(Json& format, const std::string& path) {
  if (!format.is_structured()) return;
  const Json* type = member(format, "type");
  const auto may_be = [&](const char* name) { return type == nullptr || *type == name; };
  const Json* schema = member(format, "json_schema");
  const Json* pattern = member(format, "pattern");
  std::string ebnf;
  if (schema != nullptr && (may_be("json_schema") || may_be("qwen_xml_parameter"))) {
    if (!may_be("json_schema") || (is_set(format, "style") && format["style"] != "json")) {
      throw GuideError("style", path, "only the style \"json\" can be enforced");
    }
    for (const char* key : {"excludes", "max_whitespace_cnt"}) {
      if (is_set(format, key)) throw GuideError(key, path, "cannot be enforced with a schema");
    }
    ebnf = schema_to_ebnf(*schema, path + "/json_schema");
  } else if (pattern != nullptr && pattern->is_string() && may_be("regex")) {
    ebnf = blaming("pattern", path, [&] { return regex_to_ebnf(*pattern); });
  } else {
    if (const Json* grammar = member(format, "grammar"); grammar && grammar->is_string()) {
      blaming("grammar", path, [&] { return checked_ebnf(*grammar); });
    }
    for (const auto& [key, part] : format.items()) lower_formats(part, path + "/" + key);
    return;
  }
  format = {{"type", "grammar"}, {"grammar", ebnf}};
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
    const std::string ebnf =
        schema_to_ebnf(schema && !schema->is_null() ? *schema : Json(true), path + "/schema");
    tags.push_back({{"type", "tag"},
                    {"begin", structure["begin"]},
                    {"content", {{"type", "grammar"}, {"grammar", ebnf}}},
                    {"end", structure["end"]}});
  }
  if (!member(tag, "triggers")) throw GuideError("triggers", "#", "is missing");
  return {{"type", "triggered_tags"}, {"triggers", tag["triggers"]}, {"tags", tags}};
}

std::string lowered_tag(Json tag) {
  const bool has_structures = is_set(tag, "structures");
  if (has_structures == is_set(tag, "format")) {
    throw GuideError("a structural tag needs either `format`, or `structures` and `triggers`");
  }
  if (!has_structures) lower_formats(tag["format"], "#/format");
  return Json{{"format", has_structures ? from_structures(tag) : tag["format"]}}.dump();
}

}  // namespace

// Always from text: given a parsed Grammar, xgrammar prints it and parses it again, which cuts a
// string at a NUL and negates a class that begins with ^.
xgrammar::CompiledGrammar to_grammar(const GuidedDecoding& guide,
                                     xgrammar::GrammarCompiler& compiler) {
  using enum GuidedDecoding::Kind;
  switch (guide.kind) {
    case json:
      return compiler.CompileGrammar(schema_to_ebnf(parse_json(guide.guide), "#"));
    case json_object:
      return compiler.CompileGrammar(schema_to_ebnf({{"type", "object"}}, "#"));
    case regex:
      return compiler.CompileGrammar(regex_to_ebnf(guide.guide));
    case grammar:
      return compiler.CompileGrammar(checked_ebnf(std::string(without_bom(guide.guide))));
    case choice:
      return compiler.CompileGrammar(choices_to_ebnf(guide.choices));
    case structural_tag:
      return compiler.CompileStructuralTag(lowered_tag(parse_json(guide.guide)));
  }
  throw GuideError("unknown kind of guide");
}

}  // namespace tokendraw::guide
