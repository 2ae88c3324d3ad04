// Where a batch's results go, in the format that the flags ask for: stdout, or an OutputFile.
#pragma once

#include "cli/batch/batch_flags.h"
#include "cli/batch/output_file.h"
#include "cli/batch/table_results.h"

namespace tokendraw::cli {

class ResultSink {
 public:
  // `prompts` and `records` must outlive this. It changes nothing in a file until start().
  ResultSink(const BatchSettings& settings, const Command& command, const PromptSettings& prompts,
             const RecordReader& records, int input_descriptor);

  // Takes from `next` the records that an earlier run has answered.
  void resume(const std::function<std::optional<Record>()>& next);
  void start();

  void add(const Record& record, Result result);
  void flush();

  const Tally& tally() const { return tally_; }  // With the earlier run's.

 private:
  bool open_table(const Record& record);

  const PromptSettings& prompts_;
  const RecordReader& records_;
  std::string format_;
  std::optional<TableResults> table_;
  std::optional<OutputFile> file_;
  Tally tally_;
};

}  // namespace tokendraw::cli
