// The flags of `generate --input`.
#pragma once

#include "cli/batch/columns.h"
#include "cli/command.h"
#include "cli/request_maker.h"

namespace tokendraw::cli {

struct BatchSettings {
  std::optional<std::string> input;
  std::string input_format;
  std::string input_encoding;
  std::string prompt_column;
  std::string prompt_template;
  std::string output;
  std::string output_format;
  bool overwrite = false;

  bool chooses_columns() const { return !prompt_column.empty() || !prompt_template.empty(); }
  PromptSource prompt_source() const;
  bool writes_file() const { return !output.empty() && output != "-"; }
  std::string result_format() const;  // "jsonl", "csv" or "tsv".
};

// They write to `settings`, which must outlive them.
Options batch_flags(BatchSettings& settings);

// Throws InvalidRequest for flags that do not go together.
void check_batch_flags(const BatchSettings& settings, const Command& command,
                       const SamplingParams& params);

// A text for each setting that shapes a result, by its flag's name. A file counts by what it holds.
Json result_settings(const BatchSettings& settings, const Command& command,
                     const SamplingParams& params);

}  // namespace tokendraw::cli
