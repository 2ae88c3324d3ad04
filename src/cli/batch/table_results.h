// Results as a table, with a row for each sequence:
//
//   line | the input's columns | a schema's fields | text | ... | finish_reason | error
//
// The header is written once, so the first record sets the columns.
#pragma once

#include <unordered_map>

#include "cli/batch/csv.h"
#include "cli/batch/pending_result.h"

namespace tokendraw::cli {

class TableResults {
 public:
  // `input_columns` are a table's. Other input has those of its `first` record, and one more for
  // the keys that come only later.
  TableResults(const Record& first, const Cells& input_columns, const PromptSettings& flags,
               char separator);

  std::string header() const { return format_csv_row(header_, separator_); }
  std::string rows(const Record& record, const Result& result) const;

 private:
  char separator_;
  Cells header_;
  std::unordered_map<std::string, std::size_t> input_places_;
  std::size_t input_end_ = 0;
  bool has_other_column_ = false;
  Cells schema_fields_;
  Cells sequence_keys_;
};

}  // namespace tokendraw::cli
