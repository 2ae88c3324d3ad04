#include "cli/batch/records.h"

#include <algorithm>
#include <filesystem>

#include "cli/batch/columns.h"
#include "cli/batch/json_records.h"
#include "cli/batch/table_records.h"
#include "text/utf8.h"

namespace tokendraw::cli {
namespace {

class TextRecords : public RecordReader {
 public:
  explicit TextRecords(TextReader& text) : text_(text) {}

  std::optional<Record> next() override {
    if (!text_.skip_blank_lines()) return std::nullopt;
    const std::size_t number = text_.line();
    const Line line = text_.take_line().value_or(Line());
    Record record = Record::of_text(number, line.text);
    record.check_encoding(line.text);
    if (line.too_long) record.fault.emplace("line", kTooLong);
    return record;
  }

 private:
  TextReader& text_;
};

}  // namespace

Record Record::of_text(std::size_t line, std::string text) {
  Record record{.line = line, .bytes = text.size()};
  record.fields["prompt"] = std::move(text);
  return record;
}

void Record::check_encoding(std::string_view text) {
  if (is_utf8(text)) return;
  fault.emplace("line",
                "is not UTF-8; save the file so, or name its encoding, such as --input-encoding "
                "windows-1252 for Excel's plain CSV");
}

std::string extension_of(const std::string& path) {
  return folded(std::filesystem::path(path).extension().string());
}

std::unique_ptr<RecordReader> open_records(TextReader& text, const std::string& format,
                                           const std::vector<std::string>& columns) {
  if (format == "text" || !text.skip_blank_lines()) return std::make_unique<TextRecords>(text);
  const std::string named = format.empty() ? extension_of(text.name()) : "." + format;
  if (named == ".jsonl" || named == ".ndjson" || named == ".json" ||
      (format.empty() && starts_like_json(text))) {
    return json_records(text);
  }
  if (named == ".yaml" || named == ".yml") {
    text.refuse("YAML is not a batch format; save it as JSON, or add --input-format text");
  }
  const bool text_would_do =
      std::ranges::all_of(columns, [](const auto& name) { return folded(name) == "prompt"; });
  const bool is_table = named == ".csv" || named == ".tsv" || !text_would_do;
  if (auto table = table_records(text, columns, named == ".tsv" ? '\t' : ',', is_table))
    return table;
  return std::make_unique<TextRecords>(text);
}

}  // namespace tokendraw::cli
