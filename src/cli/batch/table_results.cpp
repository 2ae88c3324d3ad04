#include "cli/batch/table_results.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "text/utf8.h"

namespace tokendraw::cli {
namespace {

// The names of the properties that a value of `schema` may have at its top, in the schema's order.
class FieldFinder {
 public:
  explicit FieldFinder(const std::string& schema)
      : root_(schema.empty() ? Json() : parse_json(schema)) {
    visit(root_, 0);
  }

  Cells names;

 private:
  void visit(const Json& schema, std::size_t depth) {
    if (!schema.is_object() || depth > kMaxJsonDepth || !visited_.insert(&schema).second) return;
    for (const auto& [keyword, value] : members_of(schema, "schema")) {
      if (keyword == "properties" && value.is_object()) {
        for (std::string& name : keys_of(value)) {
          if (seen_.insert(name).second) names.push_back(std::move(name));
        }
      } else if (keyword == "$ref") {
        visit(target_of(value), depth + 1);
      } else if (keyword == "allOf" || keyword == "anyOf" || keyword == "oneOf") {
        for (const Json& branch : value) visit(branch, depth + 1);
      }
    }
  }

  // The guide's compiler reports a bad reference.
  const Json& target_of(const Json& reference) const try {
    return root_.at(Json::json_pointer(reference.get<std::string>().erase(0, 1)));
  } catch (const Json::exception&) {
    return root_;
  }

  Json root_;
  std::set<const Json*> visited_;
  std::unordered_set<std::string> seen_;
};

// Null unless the answer is whole JSON.
Json parsed_answer(const Json& sequence) try {
  return parse_json(cell_text(member(sequence, "text")));
} catch (const InvalidRequest&) {
  return nullptr;
}

}  // namespace

TableResults::TableResults(const Record& first, const Cells& input_columns,
                           const PromptSettings& flags, char separator)
    : separator_(separator) {
  const bool is_json = input_columns.empty();
  const Cells inputs = is_json ? keys_of(first.fields) : input_columns;
  has_other_column_ = is_json && first.kind != Record::Kind::text;
  std::string schema = schema_of(first);
  const std::optional<GuidedDecoding>& guide = flags.params.guided_decoding;
  if (guide && guide->kind == GuidedDecoding::Kind::json) schema = guide->guide;
  schema_fields_ = FieldFinder(schema).names;
  sequence_keys_ = {"text"};
  if (has_other_column_ || flags.wraps_in_chat()) sequence_keys_.emplace_back("reasoning_content");
  if (has_other_column_ || !flags.chat_options.tools.empty())
    sequence_keys_.emplace_back("tool_calls");
  sequence_keys_.emplace_back("finish_reason");

  // The user's names stay, and then the schema's. Spreadsheets ignore letter case.
  std::unordered_set<std::string> taken;
  for (const std::string& name : inputs) taken.insert(folded(name));
  const auto unique = [&](std::string name) {
    while (!taken.insert(folded(name)).second) name.insert(0, "output_");
    return name;
  };
  Cells field_columns = schema_fields_;
  std::ranges::transform(field_columns, field_columns.begin(), unique);
  header_ = {unique("line")};
  for (const std::string& name : inputs) {
    input_places_[name] = header_.size();
    header_.push_back(name);
  }
  input_end_ = header_.size();
  if (has_other_column_) header_.push_back(unique("other_keys"));
  header_.insert(header_.end(), field_columns.begin(), field_columns.end());
  for (const std::string& key : sequence_keys_) header_.push_back(unique(key));
  header_.push_back(unique("error"));
}

std::string TableResults::rows(const Record& record, const Result& result) const {
  Cells inputs(input_end_);
  inputs.front() = std::to_string(record.line);
  Json::object_t others;
  for (const auto& [key, value] : members_of(record.fields, "line")) {
    if (const auto place = input_places_.find(key); place != input_places_.end()) {
      inputs[place->second] = to_valid_utf8(cell_text(value));
    } else {
      others.emplace_back(key, value);
    }
  }
  if (has_other_column_) inputs.push_back(others.empty() ? "" : dump_json(std::move(others)));

  if (result.failure) {
    inputs.resize(header_.size() - 1);
    inputs.push_back(to_valid_utf8(result.failure->message));
    return format_csv_row(inputs, separator_);
  }
  std::string text;
  for (const Json& sequence : result.answer["outputs"]) {
    Cells cells = inputs;
    const Json answer = schema_fields_.empty() ? Json() : parsed_answer(sequence);
    for (const std::string& field : schema_fields_)
      cells.push_back(cell_text(member(answer, field)));
    for (const std::string& key : sequence_keys_) cells.push_back(cell_text(member(sequence, key)));
    cells.emplace_back();
    text += format_csv_row(cells, separator_);
  }
  return text;
}

}  // namespace tokendraw::cli
