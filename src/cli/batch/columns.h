// Columns by name: the cells of a table's row, or the members of a JSON object.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "json/parse.h"
#include "params/suggestion.h"

namespace tokendraw::cli {

// The column of exactly that name, or else the one whose folded() name matches. Throws
// InvalidRequest(name) if several do.
std::optional<std::size_t> find_column(const std::vector<std::string>& columns,
                                       const std::string& name);

// Such as `"id", "question"`, for a message. It leaves out the end of a long list.
std::string listed_columns(const std::vector<std::string>& columns);

std::vector<std::string> keys_of(const Json& object);

// A string as it is, null as nothing, and any other value as JSON.
std::string cell_text(const Json& value);

// Makes a prompt from a row: from one column, or by filling in a template.
class PromptSource {
 public:
  explicit PromptSource(std::string column = "prompt") : columns_{std::move(column)} {}

  // {NAME} is a column, and {{ and }} are braces. Throws InvalidRequest("prompt_template").
  static PromptSource from_template(std::string_view text);

  const std::vector<std::string>& columns() const { return columns_; }

  // A text, or the list in a lone column. Throws InvalidRequest if the row lacks what it needs.
  Json prompt_of(const Json& row) const;

 private:
  std::vector<std::string> columns_;
  std::vector<std::string> texts_;  // A template's: before each column, and after the last.
};

}  // namespace tokendraw::cli
