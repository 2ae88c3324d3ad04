#include "cli/batch/result_sink.h"

#include "cli/batch/json_results.h"
#include "cli/console.h"

namespace tokendraw::cli {
namespace {

std::uint64_t checksum_of(const Record& record) {
  return checksum(std::to_string(record.line) + (record.fault ? record.fault->what() : "") +
                  dump_json(record.fields));
}

}  // namespace

ResultSink::ResultSink(const BatchSettings& settings, const Command& command,
                       const PromptSettings& prompts, const RecordReader& records,
                       int input_descriptor)
    : prompts_(prompts), records_(records), format_(settings.result_format()) {
  if (!settings.writes_file()) return;
  file_.emplace(OutputFile::Options{settings.output, settings.overwrite},
                result_settings(settings, command, prompts.params), input_descriptor);
}

// Returns whether this record is a table's first.
bool ResultSink::open_table(const Record& record) {
  if (format_ == "jsonl" || table_) return false;
  // Where a spreadsheet saves with semicolons, it opens with them too.
  const char separator = format_ == "tsv" ? '\t' : records_.separator() == ';' ? ';' : ',';
  table_.emplace(record, records_.columns(), prompts_, separator);
  return true;
}

void ResultSink::resume(const std::function<std::optional<Record>()>& next) {
  if (!file_) return;
  tally_ = file_->resume([&]() -> std::optional<std::uint64_t> {
    const std::optional<Record> record = next();
    if (!record) return std::nullopt;
    open_table(*record);
    return checksum_of(*record);
  });
}

void ResultSink::start() {
  if (file_) file_->start();
}

void ResultSink::add(const Record& record, Result result) {
  const Tally one{1, result.failure ? 1U : 0U, result.count_cut_off()};
  tally_.add(one);
  std::string text;
  // Without the byte order mark, Excel would not read the file as UTF-8.
  if (open_table(record)) text = (file_ ? "\xEF\xBB\xBF" : "") + table_->header();
  if (table_) {
    text += table_->rows(record, result);
  } else {
    text = json_result(record, std::move(result));
  }
  if (file_) {
    file_->add(checksum_of(record), text, one);
  } else {
    print(text);
  }
}

void ResultSink::flush() {
  if (file_) file_->flush();
}

}  // namespace tokendraw::cli
