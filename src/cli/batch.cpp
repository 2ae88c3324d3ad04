#include "cli/batch.h"

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>
#include <utility>

#include "chat/conversation_json.h"
#include "chat/reply_json.h"
#include "cli/console.h"
#include "cli/wakeup.h"
#include "json/fields.h"
#include "json/output_json.h"
#include "json/request_json.h"
#include "json/response_format.h"
#include "json/values.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {
namespace {

constexpr std::size_t kMaxWindowBytes = std::size_t{64} << 20;

Prompt prompt_from_line(const Json& line, const PromptSettings& settings) {
  static const Dialect kDialect{
      .own = with_conversation_keys({"prompt", "response_format", "draft", "id"})};
  FieldAliases aliases;
  Prompt prompt{.params = read_params(line, "line", kDialect, aliases)};
  set_response_format(prompt.params, read_response_format(member(line, "response_format")));
  if (const Json& draft = member(line, "draft"); !draft.is_null()) {
    prompt.draft = draft_from_json(draft);
  }
  const Json& plain = member(line, "prompt");
  if (plain.is_null() == member(line, "messages").is_null()) {
    throw InvalidRequest("prompt", "a line needs either prompt or messages");
  }
  Conversation conversation = conversation_from_json(line, settings.chat_options);
  prompt.chat_options = std::move(conversation.options);
  if (plain.is_null()) {
    prompt.content = std::move(conversation.messages);
    return prompt;
  }
  std::visit([&](const auto& content) { prompt.content = content; }, prompt_from_json(plain));
  for (const std::string_view key : with_conversation_keys({})) {
    if (settings.wraps_in_chat() || member(line, key).is_null()) continue;
    throw InvalidRequest(std::string(key), "is for a chat; send messages, or add --chat");
  }
  return prompt;
}

class Batch {
 public:
  Batch(LineReader& input, BatchOptions options, RequestMaker& maker, Engine& engine)
      : input_(input), options_(std::move(options)), maker_(maker), engine_(engine) {}

  bool run() {
    while (!interrupted()) {
      while (has_room() && !interrupted()) {
        std::optional<Line> line = input_.take();
        if (!line) break;
        start(std::move(*line));
      }
      if (print_first_if_finished()) continue;
      if (window_.empty() && input_.exhausted()) break;
      show_progress("Generating", printed_offset_, input_.size(),
                    std::to_string(printed_) + " done");
      const bool wants_input = has_room() && !input_.exhausted();
      if (sleep_until_woken(wants_input ? input_.descriptor() : -1)) input_.read_more();
    }
    std::string summary = std::to_string(printed_ - failed_) + " of " + std::to_string(printed_) +
                          " prompts succeeded";
    if (interrupted()) summary += "; interrupted after line " + std::to_string(printed_line_);
    note(summary);
    return failed_ == 0;
  }

 private:
  struct Entry {
    std::size_t number;
    std::size_t bytes;
    std::uint64_t end_offset;
    Json id;
    std::optional<Generation> generation;  // Nothing if the line was refused.
    std::optional<ReplyReader> reader;
    Output output;
    bool watched = false;
  };

  bool has_room() const {
    return window_.size() < options_.window && window_bytes_ < kMaxWindowBytes;
  }

  bool is_json(char first_letter) {
    if (options_.format.empty()) {
      const std::string& name = input_.name();
      const bool named =
          name.ends_with(".jsonl") || name.ends_with(".ndjson") || name.ends_with(".json");
      options_.format = named || first_letter == '{' ? "jsonl" : "text";
    }
    return options_.format == "jsonl";
  }

  void start(Line line) {
    const std::size_t first = line.text.find_first_not_of(" \t");
    if (first == std::string::npos && !line.too_long) return;
    Entry& entry = window_.emplace_back(line.number, line.text.size(), line.end_offset);
    window_bytes_ += entry.bytes;
    try {
      if (line.too_long) throw InvalidRequest("line", "is longer than 16 MiB");
      Prompt prompt;
      if (is_json(line.text[first])) {
        const Json object = parse_json(line.text, "line");
        require_object(object, "line");
        entry.id = object.value("id", Json());
        prompt = prompt_from_line(object, maker_.settings());
      } else {
        prompt.content = std::move(line.text);
      }
      MadeRequest made = maker_.make(std::move(prompt));
      entry.reader = std::move(made.reader);
      entry.generation = engine_.submit(std::move(made.request));
    } catch (const InvalidRequest& error) {
      entry.output = {.finished = true, .failure = RequestFailure{error.field(), error.what()}};
    }
  }

  bool print_first_if_finished() {
    if (window_.empty()) return false;
    Entry& entry = window_.front();
    if (entry.generation) {
      // Only the first line's output wakes this thread; the others' waits in the engine.
      if (!std::exchange(entry.watched, true)) entry.generation->on_news(wake);
      if (auto chunk = entry.generation->poll()) entry.output.append(std::move(*chunk));
    }
    if (!entry.output.finished) return false;
    print(dump_json(result_json(entry)) + '\n');
    if (const auto& failure = entry.output.failure) {
      report_error(input_.name() + ":" + std::to_string(entry.number) + ": " + failure->message);
      ++failed_;
    }
    ++printed_;
    printed_line_ = entry.number;
    printed_offset_ = entry.end_offset;
    window_bytes_ -= entry.bytes;
    window_.pop_front();
    return true;
  }

  Json result_json(Entry& entry) const {
    Json result;
    result["line"] = entry.number;
    if (!entry.id.is_null()) result["id"] = entry.id;
    if (const auto& failure = entry.output.failure) {
      result["error"]["field"] = failure->field.empty() ? Json() : Json(failure->field);
      result["error"]["message"] = failure->message;
    } else {
      result.update(to_json(entry.output, &engine_.tokenizer()));
      if (entry.reader) add_replies(result, entry.output, *entry.reader);
    }
    return result;
  }

  LineReader& input_;
  BatchOptions options_;
  RequestMaker& maker_;
  Engine& engine_;
  std::deque<Entry> window_;
  std::size_t window_bytes_ = 0;
  std::size_t printed_ = 0;
  std::size_t failed_ = 0;
  std::size_t printed_line_ = 0;
  std::uint64_t printed_offset_ = 0;
};

}  // namespace

bool run_batch(LineReader& input, const BatchOptions& options, RequestMaker& maker,
               Engine& engine) {
  return Batch(input, options, maker, engine).run();
}

}  // namespace tokendraw::cli
