// A batch's input as a stream of records, whatever its format. One record gets one result.
#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "cli/text_reader.h"
#include "json/parse.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {

struct Record {
  enum class Kind {
    text,    // A prompt alone, under the name "prompt".
    row,     // A table's cells, which are never parameters.
    object,  // A request in JSON.
    batch,   // A request in OpenAI's Batch format.
  };

  Kind kind = Kind::text;
  std::size_t line = 0;   // Where it starts.
  std::size_t bytes = 0;  // Of its text.
  Json fields = Json::object();
  std::optional<InvalidRequest> fault;  // Why it cannot run.

  static Record of_text(std::size_t line, std::string text);

  // Sets `fault` unless `text` is UTF-8.
  void check_encoding(std::string_view text);
};

inline const std::string kTooLong = "is longer than " + kMaxLineSize;

class RecordReader {
 public:
  virtual ~RecordReader() = default;

  // Nothing at the end. Throws InvalidRequest if a fault hides where the next record starts.
  virtual std::optional<Record> next() = 0;

  // A table's. Other input has none.
  virtual std::vector<std::string> columns() const { return {}; }
  virtual char separator() const { return '\0'; }
};

// `format` is --input-format, or empty to go by the file's name and start. A table's header must
// have `columns`. Throws InvalidRequest if the file is ambiguous. `text` must outlive the reader.
std::unique_ptr<RecordReader> open_records(TextReader& text, const std::string& format,
                                           const std::vector<std::string>& columns);

// In lower case, with its dot.
std::string extension_of(const std::string& path);

}  // namespace tokendraw::cli
