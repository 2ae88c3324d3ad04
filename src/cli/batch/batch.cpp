#include "cli/batch/batch.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <deque>

#include "cli/batch/result_sink.h"
#include "cli/console.h"
#include "cli/wakeup.h"

namespace tokendraw::cli {
namespace {

constexpr std::size_t kMaxWindowBytes = std::size_t{64} << 20;

// The file that --input names, as records.
class Input {
 public:
  explicit Input(const BatchSettings& settings)
      : source(settings.prompt_source()),
        text("input", *settings.input, settings.input_encoding),
        records(open_records(text, settings.input_format, source.columns())),
        objects_are_rows_(settings.chooses_columns()) {}

  std::optional<Record> next() {
    std::optional<Record> record = records->next();
    if (!record || record->kind == Record::Kind::text) return record;
    if (objects_are_rows_) record->kind = Record::Kind::row;
    if (record->kind != Record::Kind::batch && !record->fault && !std::exchange(has_noted_, true)) {
      note_columns(*record);
    }
    return record;
  }

  PromptSource source;
  TextReader text;
  std::unique_ptr<RecordReader> records;

 private:
  // Any key of a request might have been meant as a setting, but few of a table's columns.
  void note_columns(const Record& first) const {
    std::vector<std::string> names = keys_of(carried_columns(first));
    std::erase_if(names, [&](const std::string& name) {
      if (first.kind != Record::Kind::row) return false;
      return !looks_like_setting(name) ||
             std::ranges::count(source.columns(), folded(name), folded) > 0;
    });
    if (names.empty()) return;
    note("columns are carried to the output, and set nothing: " + listed_columns(names));
  }

  bool objects_are_rows_;
  bool has_noted_ = false;
};

// Keeps a window of records in the engine, and writes their results in order.
class Batch {
 public:
  Batch(Input& input, RecordStarter& starter, ResultSink& sink, std::size_t window)
      : input_(input), starter_(starter), sink_(sink), window_size_(window) {}

  int run() {
    std::optional<InvalidRequest> fault;
    show();
    try {
      // Results go on being written while a pipe has nothing to read.
      input_.text.wait_with([this](int descriptor) {
        do {
          write_finished();
        } while (!sleep(descriptor));
      });
      try {
        while (std::optional<Record> record = input_.next()) start(std::move(*record));
      } catch (const InvalidRequest& error) {
        fault = error;
      }
      write_until([&] { return window_.empty(); });
    } catch (const Interrupted&) {
      write_finished();
    }
    sink_.flush();
    if (fault) report_error(fault->what());
    std::string ending = fault ? "; the rest were not read" : "";
    if (interrupted()) ending = "; interrupted";
    if (interrupted() && written_line_ > 0) ending += fmt::format(" after line {}", written_line_);
    note(summary() + ending);
    return fault || sink_.tally().failed > 0 ? kFailureStatus : 0;
  }

 private:
  struct Entry {
    Record record;
    PendingResult pending;
    std::uint64_t end_offset;
  };

  void start(Record record) {
    if (interrupted()) throw Interrupted();
    std::optional<PendingResult> pending;
    while (!(pending = starter_.start(record, /*may_wait=*/!window_.empty()))) {
      write_until([&, size = window_.size()] { return window_.size() < size; });
    }
    window_bytes_ += record.bytes;
    window_.push_back({std::move(record), std::move(*pending), input_.text.offset()});
    write_until([&] { return window_.size() < window_size_ && window_bytes_ < kMaxWindowBytes; });
  }

  void write_until(const auto& is_enough) {
    for (write_finished(); !is_enough(); write_finished()) sleep();
  }

  // Only the first record's output wakes this thread; the others' waits in the engine.
  void write_finished() {
    for (; !window_.empty(); window_.pop_front()) {
      Entry& entry = window_.front();
      std::optional<Result> result = entry.pending.poll();
      if (!result) return;
      const std::optional<RequestFailure> failure = result->failure;
      sink_.add(entry.record, std::move(*result));
      if (failure) {
        report_error(
            fmt::format("{}:{}: {}", input_.text.name(), entry.record.line, failure->message));
      }
      written_line_ = entry.record.line;
      written_offset_ = entry.end_offset;
      window_bytes_ -= entry.record.bytes;
    }
  }

  // Returns whether `descriptor` can be read.
  bool sleep(int descriptor = -1) {
    sink_.flush();
    if (interrupted()) throw Interrupted();
    show();
    return sleep_until_woken(descriptor);
  }

  void show() const {
    show_progress("Generating", written_offset_, input_.text.size(),
                  fmt::format("{} done", sink_.tally().records));
  }

  std::string summary() const {
    const auto [records, failed, cut_off] = sink_.tally();
    std::string text = fmt::format("{} of {} prompts succeeded", records - failed, records);
    if (cut_off == 0) return text;
    return text +
           fmt::format(", but {} cut off at the token limit",
                       cut_off == 1 ? "1 answer was" : fmt::format("{} answers were", cut_off));
  }

  Input& input_;
  RecordStarter& starter_;
  ResultSink& sink_;
  std::size_t window_size_;
  std::deque<Entry> window_;
  std::size_t window_bytes_ = 0;
  std::size_t written_line_ = 0;
  std::uint64_t written_offset_ = sink_.tally().records > 0 ? input_.text.offset() : 0;
};

}  // namespace

int run_batch(const BatchSettings& settings, const Command& command, const PromptSettings& prompts,
              const EngineSettings& engine) {
  Input input(settings);
  ResultSink sink(settings, command, prompts, *input.records, input.text.descriptor());
  sink.resume([&] { return input.next(); });
  if (const std::uint64_t done = sink.tally().records; done > 0) {
    note(fmt::format("{} has the results of {} prompts; going on from there", settings.output,
                     done));
  }

  const StartedEngine started = start_with_progress(engine);
  RecordStarter starter(prompts, input.source, engine, started);
  catch_interrupts();
  sink.start();
  // Several batches' worth, so that one long answer does not leave the engine idle.
  const EngineOptions& limits = engine.engine;
  const std::size_t window = 8 * std::min(limits.max_batch_size, limits.max_queue_size / 8);
  if (settings.overwrite) note("if this run stops, go on with it by leaving out --overwrite");
  if (extension_of(settings.output) == ".json" && settings.result_format() == "jsonl") {
    note(settings.output + " gets JSON Lines, not one JSON array");
  }
  return Batch(input, starter, sink, window).run();
}

}  // namespace tokendraw::cli
