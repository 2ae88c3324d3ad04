// src/guide/schema compiles a JSON Schema to a grammar. The grammar may allow fewer values than the
// schema does, but never more; a keyword that it cannot enforce is an error, not ignored.
//
//   Document   resolves $ref, and knows each subschema's path for errors
//   Solver     rewrites allOf, anyOf, oneOf, not and if into a union of flat Shapes:
//
//                {"type": "integer", "not": {"minimum": 1, "maximum": 9}}
//                  -> Shape{integer, below 1} | Shape{integer, above 9}
//
//   then each Shape becomes rules: numbers.h and formats.h for scalars, containers.h for the rest.
//   Items and properties stay Conditions, solved when their turn comes, so a schema may recurse.
#pragma once

#include <string>

#include "guide/grammar/rules.h"
#include "guide/schema/document.h"
#include "guide/schema/json_style.h"

namespace tokendraw::guide {

// Adds a rule whose every text is JSON that satisfies `schema`. Throws GuideError, with the keyword
// and its place under `path`.
Rule add_schema(GrammarRules& rules, const Json& schema, const std::string& path,
                const JsonStyle& style = {});

}  // namespace tokendraw::guide
