#include "cli/batch/json_records.h"

#include "json/values.h"

// This file only finds where each value ends, so that one at a time is in memory and a bad one
// costs no other. parse_json() reads it.
namespace tokendraw::cli {
namespace {

bool is_one_of(int byte, std::string_view bytes) {
  return byte != TextReader::kEnd && bytes.find(static_cast<char>(byte)) != bytes.npos;
}

// The first place from `ahead` on that holds none of `bytes`.
std::size_t past(TextReader& text, std::size_t ahead, std::string_view bytes = " \t\n") {
  while (ahead < kMaxLineBytes && is_one_of(text.peek(ahead), bytes)) ++ahead;
  return ahead;
}

// The size of the value that comes next. Nothing if it is broken off, too deep or too long.
std::optional<std::size_t> value_size(TextReader& text) {
  std::size_t depth = 0;
  int last = ',';  // Outside strings and white space.
  for (std::size_t at = 0; at <= kMaxLineBytes;) {
    const int byte = text.peek(at);
    if (byte == TextReader::kEnd) break;
    if (depth == 0 && at > 0 && is_one_of(byte, ",] \t\n")) return at;
    ++at;
    if (byte == '"') {
      for (int inner = 0; (inner = text.peek(at++)) != '"';) {
        if (inner == '\\') inner = text.peek(at++);
        if (inner == '\n' || at > kMaxLineBytes) return std::nullopt;
      }
      if (depth == 0) return at;
    } else if (byte == '{' || byte == '[') {
      if (++depth > kMaxJsonDepth || !is_one_of(last, "[,:")) break;
    } else if (byte == '}' || byte == ']') {
      if (depth <= 1) return at;
      --depth;
    }
    if (byte > ' ') last = byte;
  }
  return std::nullopt;
}

// The parser counts lines from the record's first.
std::string with_file_line(std::string problem, std::size_t first_line) {
  constexpr std::string_view kBefore = "is not valid JSON: parse error at line ";
  if (!problem.starts_with(kBefore)) return problem;
  std::size_t digits = 0;
  const std::size_t line = std::stoul(problem.substr(kBefore.size()), &digits);
  return problem.replace(kBefore.size(), digits, std::to_string(first_line + line - 1));
}

class JsonRecords : public RecordReader {
 public:
  explicit JsonRecords(TextReader& text) : text_(text) {}

  std::optional<Record> next() override {
    while (true) {
      const int byte = skip_space();
      if (array_line_ > 0) {
        if (byte == TextReader::kEnd) give_up("the array from line", array_line_, "is not closed");
        if (byte != ']' && byte != ',') return next_item();
        if (byte == ']') array_line_ = 0;
        wants_comma_ = false;
      } else if (byte == TextReader::kEnd) {
        return std::nullopt;
      } else if (byte == '[' && !has_had_object_ && starts_like_json(text_)) {
        array_line_ = text_.line();
      } else {
        has_had_object_ |= byte == '{';
        return next_object();
      }
      text_.skip(1);
    }
  }

 private:
  int skip_space() {
    for (text_.skip_mark(); is_one_of(text_.peek(), " \t\n"); text_.skip_mark()) text_.skip(1);
    return text_.peek();
  }

  [[noreturn]] void give_up(const char* what, std::size_t line, const std::string& problem) const {
    text_.refuse(std::string(what) + " " + std::to_string(line) + " " + problem);
  }

  Record next_item() {
    if (wants_comma_)
      give_up("line", text_.line(), "is not valid JSON: an array needs , or ] here");
    wants_comma_ = true;
    const std::optional<std::size_t> size = value_size(text_);
    if (!size) {
      give_up("the item on line", text_.line(), "is not valid JSON, or is over " + kMaxLineSize);
    }
    return take(*size);
  }

  Record next_object() {
    const std::optional<std::size_t> size = value_size(text_);
    if (size) {
      const std::size_t end = past(text_, *size, " \t,");
      if (is_one_of(text_.peek(end), "{\n")) {
        Record record = take(*size);
        text_.skip(end - *size);
        return record;
      }
    }
    // A bad record ends with its line, or with the indented lines that follow.
    std::optional<std::size_t> end = text_.find_line_end(size.value_or(0));
    if (!end) {
      Record record{.kind = kind_, .line = text_.line(), .fault = InvalidRequest("line", kTooLong)};
      text_.skip_line();
      return record;
    }
    const bool is_indented = *end == past(text_, 1, " \t");
    while (is_indented && is_one_of(text_.peek(*end + 1), " \t\"}]")) {
      const std::optional<std::size_t> further = text_.find_line_end(*end + 1);
      if (!further) break;
      end = further;
    }
    return take(*end);
  }

  Record take(std::size_t size) {
    const std::string_view source = text_.buffered().substr(0, size);
    Record record{.kind = kind_, .line = text_.line(), .bytes = size};
    try {
      Json value = parse_json(source, "line");
      if ((array_line_ > 0 || !has_had_object_) && value.is_string()) {
        record = Record::of_text(record.line, value.get<std::string>());
      } else {
        if (array_line_ > 0 && value.is_array())
          value = Json::object({{"prompt", std::move(value)}});
        require_object(value, "line");
        const bool is_batch = value.contains("custom_id") && value.contains("body");
        const bool lacks_part = value.contains("url") && value.contains("method") &&
                                (value.contains("custom_id") || value.contains("body"));
        record.kind = kind_ = is_batch || lacks_part ? Record::Kind::batch : Record::Kind::object;
        record.fields = std::move(value);
      }
    } catch (const InvalidRequest& error) {
      record.fault.emplace(error.field(), with_file_line(error.problem(), record.line));
      if (source.find("\"custom_id\"") != source.npos && source.find("\"url\"") != source.npos) {
        record.kind = Record::Kind::batch;
      }
    }
    text_.skip(size);
    return record;
  }

  TextReader& text_;
  Record::Kind kind_ = Record::Kind::object;  // A bad record is answered as the last good one was.
  std::size_t array_line_ = 0;                // Where the open array starts, if there is one.
  bool wants_comma_ = false;
  bool has_had_object_ = false;  // From then on, an array is a bad line.
};

}  // namespace

bool starts_like_json(TextReader& text) {
  const std::size_t start = past(text, 0);
  if (text.peek(start) != '[') return text.peek(start) == '{';
  if (text.peek(past(text, start + 1, " \t")) == '\n') return true;
  const std::size_t item = past(text, start + 1);
  if (text.peek(item) == ']') return text.peek(past(text, item + 1, " \t")) == '\n';
  if (text.peek(item) == '[') return is_one_of(text.peek(past(text, item + 1)), "{0123456789");
  return is_one_of(text.peek(item), "{\"");
}

std::unique_ptr<RecordReader> json_records(TextReader& text) {
  return std::make_unique<JsonRecords>(text);
}

}  // namespace tokendraw::cli
