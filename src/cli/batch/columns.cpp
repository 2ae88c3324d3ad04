#include "cli/batch/columns.h"

#include <algorithm>

#include "cli/text_reader.h"
#include "json/fields.h"

namespace tokendraw::cli {

std::optional<std::size_t> find_column(const std::vector<std::string>& columns,
                                       const std::string& name) {
  const bool has_exact = std::ranges::count(columns, name) > 0;
  const std::string wanted = folded(name);
  std::optional<std::size_t> found;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (has_exact ? columns[i] != name : folded(columns[i]) != wanted) continue;
    if (found) throw InvalidRequest(name, "two columns have this name; rename one");
    found = i;
  }
  return found;
}

std::string listed_columns(const std::vector<std::string>& columns) {
  std::string list;
  for (const std::string& column : columns) {
    if (list.size() > 200) return list + ", ...";
    list += (list.empty() ? "" : ", ") + describe_json(column);
  }
  return list;
}

std::vector<std::string> keys_of(const Json& object) {
  std::vector<std::string> keys;
  for (const auto& entry : members_of(object, "line")) keys.push_back(entry.first);
  return keys;
}

std::string cell_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : dump_json(value);
}

PromptSource PromptSource::from_template(std::string_view text) {
  const auto refuse = [](const std::string& problem) {
    throw InvalidRequest("prompt_template",
                         problem + "; write {NAME} for a column, and {{ and }} for braces");
  };
  PromptSource source;
  source.columns_.clear();
  source.texts_.emplace_back();
  while (!text.empty()) {
    const char first = text.front();
    const bool is_doubled = text.starts_with("{{") || text.starts_with("}}");
    if (is_doubled || (first != '{' && first != '}')) {
      source.texts_.back() += first;
      text.remove_prefix(is_doubled ? 2 : 1);
      continue;
    }
    const std::size_t end = text.find_first_of("{}\"\n", 1);
    if (first == '}' || end == text.npos || text[end] != '}' || end == 1) {
      refuse("has a lone brace at " + describe_json(text.substr(0, 20)));
    }
    source.columns_.emplace_back(trimmed(text.substr(1, end - 1)));
    source.texts_.emplace_back();
    text.remove_prefix(end + 1);
  }
  if (source.columns_.empty()) refuse("names no column");
  return source;
}

Json PromptSource::prompt_of(const Json& row) const {
  const std::vector<std::string> keys = keys_of(row);
  std::string prompt;
  bool is_empty = true;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::optional<std::size_t> place = find_column(keys, columns_[i]);
    if (!place)
      throw InvalidRequest(columns_[i], "is missing; the line has " + listed_columns(keys));
    const Json& value = row[keys[*place]];
    if (texts_.empty() && value.is_structured()) return value;
    const std::string text = cell_text(value);
    is_empty &= trimmed(text).empty();
    prompt += texts_.empty() ? text : texts_[i] + text;
  }
  if (is_empty) throw InvalidRequest(columns_.front(), "is empty");
  return texts_.empty() ? prompt : prompt + texts_.back();
}

}  // namespace tokendraw::cli
