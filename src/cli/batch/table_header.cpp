#include "cli/batch/table_header.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cctype>

#include "cli/batch/columns.h"
#include "params/suggestion.h"
#include "text/utf8.h"

namespace tokendraw::cli {
namespace {

constexpr std::size_t kMaxTitleLines = 20;
constexpr std::size_t kMaxHeaderBytes = std::size_t{1} << 20;

// One way to split the row that starts at `start`.
struct Split {
  CsvRow row;
  char separator = ',';
  std::size_t start = 0;
};

bool has_column(const Cells& cells, const std::string& name) {
  const std::string wanted = folded(name);
  return std::ranges::any_of(cells, [&](const auto& cell) { return folded(cell) == wanted; });
}

// The split with the most cells, among those that have all of `columns`.
std::optional<Split> best_split(std::string_view text, std::size_t start,
                                std::string_view separators,
                                const std::vector<std::string>& columns) {
  std::optional<Split> best;
  for (const char separator : separators) {
    std::optional<CsvRow> row = parse_csv_row(text.substr(start, kMaxHeaderBytes), separator);
    if (!row || (best && row->cells.size() <= best->row.cells.size())) continue;
    if (std::ranges::all_of(columns,
                            [&](const auto& name) { return has_column(row->cells, name); })) {
      best = {std::move(*row), separator, start};
    }
  }
  return best;
}

// Otherwise the header is above, and this row has a column's name as a value.
bool has_only_title_above(std::string_view text, const Split& header) {
  const std::size_t width = count_filled(header.row.cells);
  const char separator = header.row.cells.size() == 1 ? kNoSeparator : header.separator;
  std::size_t titles = 0;
  bool ends_blank = false;
  for (text = text.substr(0, header.start); !text.empty();) {
    const bool is_comment = text.starts_with('#');
    const std::optional<CsvRow> row = parse_csv_row(text, is_comment ? kNoSeparator : separator);
    if (!row) return false;
    const std::size_t filled = is_comment ? 0 : count_filled(row->cells);
    if (filled > std::max<std::size_t>(1, width / 2)) return false;
    titles += filled > 0 ? 1 : 0;
    ends_blank = filled == 0;
    text.remove_prefix(row->bytes);
  }
  return width > 1 || titles <= 1 || ends_blank;
}

// Whether the next row has been read, and has as many cells: more than one.
bool next_row_agrees(std::string_view text, const Split& split) {
  text.remove_prefix(split.start + split.row.bytes);
  text.remove_prefix(std::min(text.find_first_not_of('\n'), text.size()));
  const std::optional<CsvRow> next = parse_csv_row(text, split.separator);
  return next && next->cells.size() == split.row.cells.size() && next->cells.size() > 1;
}

// Such as "Row ID", and unlike a piece of code.
bool is_name(const std::string& cell) {
  return std::ranges::all_of(cell, [](unsigned char byte) {
    return std::isalnum(byte) != 0 || byte > 127 || byte == ' ' || byte == '_' || byte == '-';
  });
}

// A sentence has a space after each comma, as in "Write a short, prompt, polite reply".
bool is_padded(const Cells& cells) {
  return std::ranges::any_of(cells, [](const auto& cell) { return cell.starts_with(' '); });
}

bool has_short_names(const Cells& cells, std::ptrdiff_t most_words) {
  return std::ranges::all_of(names_in(cells), [&](const std::string& name) {
    return is_name(name) && std::ranges::count(name, ' ') < most_words;
  });
}

// Such as `Row ID,question`, and unlike a sentence with commas or a list of numbers.
bool is_list_of_words(const Cells& cells) {
  return count_filled(cells) > 0 && has_short_names(cells, 3) &&
         std::ranges::all_of(cells, [](const std::string& cell) {
           return cell.empty() || std::isalpha(static_cast<unsigned char>(cell[0])) != 0;
         });
}

// Whether a row that has the prompt's column is a header, in a file that may be plain text.
bool is_header_among_text(std::string_view text, const Split& split) {
  const Cells& cells = split.row.cells;
  if (cells.size() == 1) {
    const bool is_under_title = text.substr(0, split.start).ends_with("\n\n") &&
                                !text.substr(split.start + split.row.bytes).starts_with('\n');
    return split.start == 0 || is_under_title;
  }
  if (has_column(cells, "id")) return true;
  if (!is_padded(cells)) return std::ranges::all_of(cells, is_name) || next_row_agrees(text, split);
  return has_short_names(cells, 2) && (split.start == 0 || next_row_agrees(text, split));
}

// Whether `first` has a column's name only because it is a comment or a title above `later`.
bool gives_way_to(const Split& first, const Split& later) {
  const Cells& cells = first.row.cells;
  if (cells.front().starts_with("# ")) return true;
  const bool is_title =
      count_filled(cells) == 1 || (is_padded(cells) && first.separator != later.separator);
  return is_title && count_filled(later.row.cells) > 1 && is_list_of_words(later.row.cells);
}

// Skips a first line such as `sep=;`, which tells Excel the separator.
std::optional<char> take_separator_line(TextReader& text) {
  std::string_view line = text.buffered().substr(0, text.find_line_end().value_or(0));
  if (line.starts_with('"')) line.remove_prefix(1);
  if (line.size() < 5 || folded(line.substr(0, 4)) != "sep=") return std::nullopt;
  const char separator = line[4];
  if (line.find_first_not_of(std::string{separator, '"', ' '}, 5) != line.npos) return std::nullopt;
  text.skip_line();
  text.skip_blank_lines();
  return separator;
}

[[noreturn]] void refuse_header(TextReader& text, const std::optional<Split>& first,
                                const std::vector<std::string>& columns, std::string hint) {
  if (!first) text.refuse(fmt::format("line {} has a quote that is not closed", text.line()));
  const Cells names = names_in(first->row.cells);
  const auto missing = std::ranges::find_if_not(
      columns, [&](const std::string& name) { return has_column(names, name); });
  const std::string& name = missing == columns.end() ? columns.front() : *missing;
  if (hint.empty())
    hint = did_you_mean(name, std::vector<std::string_view>(names.begin(), names.end()));
  text.refuse(fmt::format(
      "no column is named \"{}\" in line {}, which has {}{}\n"
      "  Choose columns with --prompt-column or --prompt-template, or add a header row.\n"
      "  If each line is a prompt as it stands, add --input-format text.",
      name, text.line(), listed_columns(names), hint));
}

}  // namespace

Cells names_in(const Cells& cells) {
  Cells names;
  for (const std::string& cell : cells) names.push_back(to_valid_utf8(trimmed(cell)));
  return names;
}

std::size_t count_filled(const Cells& cells) {
  return std::ranges::count_if(cells, [](const auto& cell) { return !trimmed(cell).empty(); });
}

std::optional<TableHeader> read_header(TextReader& text, const std::vector<std::string>& columns,
                                       char usual, bool is_table) {
  std::string separators = {usual, ',', '\t', ';', '|'};
  if (const std::optional<char> stated = take_separator_line(text)) {
    separators = {*stated};
    is_table = true;
  }
  std::optional<Split> header;
  for (std::size_t start = 0, lines = 0; lines <= kMaxTitleLines; ++lines) {
    // A pipe of plain text may send no second line until the first has its answer.
    const bool may_wait = (is_table && !header) || start == 0;
    const std::size_t end =
        may_wait ? text.find_line_end(start).value_or(SIZE_MAX) : text.buffered().find('\n', start);
    if (end == SIZE_MAX) break;
    std::optional<Split> split = best_split(text.buffered(), start, separators, columns);
    if (split && (!header || gives_way_to(*header, *split))) header = std::move(split);
    start = end + 1;
  }

  const std::string_view head = text.buffered();
  if (header && !is_table && !is_header_among_text(head, *header)) header.reset();
  const std::size_t line =
      text.line() + std::ranges::count(head.substr(0, header ? header->start : 0), '\n');
  if (header && has_only_title_above(head, *header)) {
    text.skip(header->start + header->row.bytes);
    const bool is_single = header->row.cells.size() == 1;
    return TableHeader{std::move(header->row.cells), is_single ? kNoSeparator : header->separator,
                       line, header->start > 0};
  }
  const std::optional<Split> first = best_split(head, 0, separators, {});
  if (is_table || header ||
      (first && is_list_of_words(first->row.cells) && next_row_agrees(head, *first))) {
    refuse_header(
        text, first, columns,
        header ? fmt::format("; if line {} is the header, delete those above it", line) : "");
  }
  return std::nullopt;
}

}  // namespace tokendraw::cli
