#include "cli/batch/csv.h"

#include <algorithm>
#include <array>
#include <boost/spirit/home/x3.hpp>

namespace tokendraw::cli {
namespace {

namespace x3 = boost::spirit::x3;
using x3::standard::char_;
using x3::standard::lit;

bool is_negative_number(std::string_view text) {
  const auto digits = +char_('0', '9');
  const auto number = '-' >> digits >> -(char_(".,") >> digits) >>
                      -(char_("eE") >> -char_("+-") >> digits) >> x3::eoi;
  return x3::parse(text.begin(), text.end(), number);
}

bool could_be_formula(std::string_view text) {
  // Japanese Excel takes the full-width signs too, and some programs trim a cell first.
  constexpr std::array kSigns{"=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20"};
  text.remove_prefix(
      std::min(text.find_first_not_of(std::string_view(" \t\r\n\0", 5)), text.size()));
  return std::ranges::any_of(kSigns, [&](const char* sign) { return text.starts_with(sign); }) &&
         !is_negative_number(text);
}

}  // namespace

std::optional<CsvRow> parse_csv_row(std::string_view text, char separator) {
  CsvRow row;
  const auto add_bare = [&](auto& context) {
    row.cells.emplace_back(x3::_attr(context).begin(), x3::_attr(context).end());
  };
  std::string_view inside;
  const auto note_inside = [&](auto& context) {
    inside = {x3::_attr(context).begin(), x3::_attr(context).end()};
  };
  const auto add_quoted = [&](auto& /*context*/) {
    std::string& cell = row.cells.emplace_back();
    for (std::size_t i = 0; i < inside.size(); i += inside[i] == '"' ? 2 : 1) cell += inside[i];
  };

  const auto cell_end = lit(separator) | '\n';
  const auto opening = *lit(' ') >> '"';
  const auto doubled = lit("\"\"");
  const auto quoted =
      opening >> x3::raw[*(~char_('"') | doubled)][note_inside] >> '"' >> *lit(' ') >> &cell_end;
  const auto left_open = opening >> *(doubled | (~char_('"') - '\n')) >> !lit('"');
  const auto bare = !left_open >> x3::raw[*(char_ - cell_end)][add_bare];
  const auto cells = (quoted[add_quoted] | bare) % (!lit('\n') >> separator);

  const char* at = text.data();
  if (!x3::parse(at, at + text.size(), cells >> '\n')) return std::nullopt;
  row.bytes = at - text.data();
  return row;
}

std::string format_csv_row(const Cells& cells, char separator) {
  std::string row;
  for (const std::string& cell : cells) {
    if (&cell != cells.data()) row += separator;
    // LibreOffice splits at all three separators by default.
    const bool is_quoted = cell.find_first_of("\",;\t\r\n") != cell.npos;
    if (is_quoted) row += '"';
    if (could_be_formula(cell)) row += '\'';
    for (const char byte : cell) row.append(byte == '"' ? 2 : 1, byte);
    if (is_quoted) row += '"';
  }
  return row + '\n';
}

}  // namespace tokendraw::cli
