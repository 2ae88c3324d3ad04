#include "cli/batch/table_records.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <unordered_set>

#include "cli/batch/columns.h"
#include "cli/batch/table_header.h"
#include "cli/console.h"

namespace tokendraw::cli {
namespace {

class TableRecords : public RecordReader {
 public:
  TableRecords(TextReader& text, TableHeader header)
      : text_(text), header_(std::move(header)), names_(names_in(header_.cells)) {
    const Cells& cells = header_.cells;
    is_padded_ =
        cells.size() > 1 && std::all_of(cells.begin() + 1, cells.end(),
                                        [](const auto& cell) { return cell.starts_with(' '); });
    // A JSON object needs a different name for each.
    std::unordered_set<std::string> taken(names_.begin(), names_.end());
    std::unordered_set<std::string> seen{""};
    for (std::size_t i = 0; i < names_.size(); ++i) {
      std::string& name = names_[i];
      if (seen.insert(name).second) continue;
      if (name.empty()) name = "column";
      name += fmt::format("_{}", i + 1);
      while (!taken.insert(name).second) name += '_';
    }
  }

  std::optional<Record> next() override {
    while (text_.skip_blank_lines()) {
      CsvRow row = read_row();
      Record record{.kind = Record::Kind::row, .line = text_.line(), .bytes = row.bytes};
      record.check_encoding(text_.buffered().substr(0, row.bytes));
      if (may_be_several_rows(text_.buffered().substr(0, row.bytes))) {
        record.fault.emplace("line",
                             "has a quoted cell whose lines look like rows of their own; if the "
                             "quotes are part of the text, double them and quote the cell");
      }
      text_.skip(row.bytes);
      // Files that were joined repeat the header.
      if (count_filled(row.cells) == 0 || (names_.size() > 1 && row.cells == header_.cells))
        continue;
      fill(record, std::move(row.cells));
      return record;
    }
    return std::nullopt;
  }

  Cells columns() const override { return names_; }
  char separator() const override { return header_.separator; }

 private:
  CsvRow read_row() {
    while (true) {
      std::optional<CsvRow> row = parse_csv_row(text_.buffered(), header_.separator);
      if (row && row->bytes <= kMaxLineBytes) return std::move(*row);
      if (text_.buffered().size() <= kMaxLineBytes && text_.read_more()) continue;
      text_.refuse(fmt::format("the row on line {} has a quote that is not closed, or is over {}",
                               text_.line(), kMaxLineSize));
    }
  }

  // TSV is often written with no quoting, and then two stray quotes would join rows.
  bool may_be_several_rows(std::string_view row) const {
    if (header_.separator != '\t' || row.find('\n') + 1 == row.size()) return false;
    if (std::ranges::count(row, '"') != 2) return false;  // More show a writer that quotes.
    while (!row.empty()) {
      const std::string_view line = row.substr(0, row.find('\n'));
      const std::size_t cells = std::ranges::count(line, '\t') + 1;
      if (cells != names_.size() || line.starts_with('\t')) return false;
      row.remove_prefix(line.size() + 1);
    }
    return true;
  }

  void fill(Record& record, Cells cells) const {
    const std::size_t count = cells.size();
    // `id,prompt,` has room for the half of a prompt that a comma cut off.
    std::size_t named = names_.size();
    while (named > 0 && trimmed(header_.cells[named - 1]).empty()) --named;
    const bool has_spilt =
        count > names_.size() || (count > named && !is_padded_ && cells[named].starts_with(' '));
    if (has_spilt && count_filled({cells.begin() + named, cells.end()}) > 0) {
      record.fault.emplace("line", fmt::format("has {} cells, and the header {}; put quotes around "
                                               "a cell that holds the separator",
                                               count, named));
    }
    cells.resize(names_.size());
    auto& fields = record.fields.get_ref<Json::object_t&>();
    fields.reserve(names_.size());
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (is_padded_ && i > 0 && cells[i].starts_with(' ')) cells[i].erase(0, 1);
      const bool is_spare = cells[i].empty() && trimmed(header_.cells[i]).empty();
      if (!is_spare) fields.emplace_back(names_[i], std::move(cells[i]));
    }
  }

  TextReader& text_;
  TableHeader header_;
  Cells names_;
  bool is_padded_ = false;  // A space follows each separator.
};

}  // namespace

std::unique_ptr<RecordReader> table_records(TextReader& text,
                                            const std::vector<std::string>& columns, char usual,
                                            bool is_table) {
  std::optional<TableHeader> header = read_header(text, columns, usual, is_table);
  if (!header) return nullptr;
  for (const std::string& name : columns) find_column(names_in(header->cells), name);
  if (header->has_title) {
    note(fmt::format("{}: the header is line {}; what is above it is skipped", text.name(),
                     header->line));
  }
  return std::make_unique<TableRecords>(text, std::move(*header));
}

}  // namespace tokendraw::cli
