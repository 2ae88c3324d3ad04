#include "cli/batch/batch_flags.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "cli/batch/records.h"
#include "cli/input.h"
#include "cli/one_answer.h"
#include "cli/prompt_flags.h"
#include "json/params_json.h"

namespace tokendraw::cli {
namespace {

constexpr const char* kBatchGroup = "A FILE OF PROMPTS";

// A model on the disk may be trained again under the same name.
std::string model_stamp(const std::string& model) {
  namespace fs = std::filesystem;
  std::set<std::string> stamps;
  std::error_code error;
  const auto add = [&](const fs::path& file) {
    stamps.insert(std::to_string(fs::file_size(file, error)) + " " +
                  std::to_string(fs::last_write_time(file, error).time_since_epoch().count()));
  };
  if (fs::is_regular_file(model, error)) add(model);
  for (const fs::directory_entry& entry : fs::directory_iterator(model, error)) {
    if (entry.path().extension() == ".safetensors") add(entry.path());
  }
  return stamps.empty() ? model : dump_json(stamps);
}

std::string non_empty(const char* name, const std::string& text) {
  if (text.empty()) throw InvalidRequest(name, "is empty");
  return text;
}

}  // namespace

PromptSource BatchSettings::prompt_source() const {
  if (!prompt_template.empty()) return PromptSource::from_template(prompt_template);
  return prompt_column.empty() ? PromptSource() : PromptSource(prompt_column);
}

std::string BatchSettings::result_format() const {
  if (!output_format.empty()) return output_format;
  const std::string extension = extension_of(output);
  return extension == ".csv" || extension == ".tsv" ? extension.substr(1) : "jsonl";
}

Options batch_flags(BatchSettings& settings) {
  const auto read_template = [](const char* name, const std::string& text) {
    return non_empty(name, text_or_file(name, text, "{"));
  };
  Options flags;
  // clang-format off
  add_group(flags, kBatchGroup, {
      {"input", "FILE", "Runs each prompt in CSV, TSV, JSON, JSON Lines or plain text; - is stdin",
          store_in(settings.input)},
      neutral(choice_option("input_format", &settings.input_format, {"csv", "tsv", "json", "jsonl", "text"},
          "The format of --input", "by its name and its start")),
      neutral(text_option("input_encoding", &settings.input_encoding, "NAME",
          "The encoding of --input, such as windows-1252", "UTF-8, or UTF-16 with its mark")),
      with_check(text_option("prompt_column", &settings.prompt_column, "NAME",
          "The column or key that holds the prompt", "prompt"), non_empty),
      with_check(text_option("prompt_template", &settings.prompt_template, "FILE|TEXT",
          "Makes each prompt from columns, as in 'Translate {text} into {language}'"), read_template),
      neutral(with_check(text_option("output", &settings.output, "FILE",
          "Where the results go; a run that was stopped goes on there", "stdout"), non_empty)),
      neutral(choice_option("output_format", &settings.output_format, {"jsonl", "csv", "tsv"},
          "The format of the results", "by the name of --output, or jsonl")),
      neutral(switch_option("overwrite", &settings.overwrite, "Replaces what --output holds, and starts again")),
  });
  // clang-format on
  return flags;
}

void check_batch_flags(const BatchSettings& settings, const Command& command,
                       const SamplingParams& params) {
  for (const Option& flag : command.flags) {
    if (settings.input || flag.group != kBatchGroup || !command.given.contains(flag.name)) continue;
    throw InvalidRequest(flag.name, "is for --input");
  }
  if (!settings.prompt_column.empty() && !settings.prompt_template.empty()) {
    throw InvalidRequest("prompt_column", "give either --prompt-column or --prompt-template");
  }
  if (settings.overwrite && !settings.writes_file())
    throw InvalidRequest("overwrite", "is for --output FILE");
  const std::string extension = extension_of(settings.output);
  if (extension == ".xlsx" || extension == ".xls" || extension == ".ods" ||
      extension == ".parquet") {
    throw InvalidRequest("output", "cannot be " + extension + "; name a .csv or a .jsonl file");
  }
  if (const std::string name = needs_json(params);
      !name.empty() && settings.result_format() != "jsonl") {
    throw InvalidRequest(name, "a table cannot show the result; write JSON Lines");
  }
}

Json result_settings(const BatchSettings& settings, const Command& command,
                     const SamplingParams& params) {
  Json texts{{"model", model_stamp(command.arguments.front().get())},
             {"output_format", settings.result_format()}};
  for (const Option& flag : command.flags) {
    if (flag.shapes_results && !flag.get().empty()) texts[flag.name] = flag.get();
  }
  // A parameter's flag has no get().
  const Json values = to_json(params);
  for (const auto& param : values.items()) texts[param.key()] = dump_json(param.value());
  return texts;
}

}  // namespace tokendraw::cli
