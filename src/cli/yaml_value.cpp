#include "cli/yaml_value.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/home_path.h"
#include "json/parse.h"
#include "text/ascii.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {
namespace {

// YAML's aliases can make a short file stand for a huge value, or an endless one.
constexpr std::size_t kMaxValueBytes = std::size_t{1} << 20;

// `room` is what is left of kMaxValueBytes.
Json json_of(const YAML::Node& node, const Option& flag, std::size_t depth, std::size_t& room) {
  const std::size_t bytes = 8 + node.Scalar().size();
  if (bytes > room || depth > kMaxJsonDepth) {
    throw InvalidRequest(flag.name, "is larger than 1 MiB, or nests too deeply");
  }
  room -= bytes;
  if (node.IsMap()) {
    Json::object_t members;
    for (const auto& item : node) {
      json_of(item.first, flag, depth + 1, room);  // A key takes room too.
      members.emplace_back(item.first.Scalar(), json_of(item.second, flag, depth + 1, room));
    }
    return members;
  }
  if (node.IsSequence()) {
    Json items = Json::array();
    for (const YAML::Node& item : node) items.push_back(json_of(item, flag, depth + 1, room));
    return items;
  }
  if (node.IsNull()) return nullptr;
  const std::string& text = node.Scalar();
  if (node.Tag() != "?") return text;  // It has quotes, or a tag.
  // yaml-cpp alone takes y and n for booleans.
  if (bool on = false; text.size() > 1 && YAML::convert<bool>::decode(node, on)) return on;
  const Json number = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return number.is_number() ? number : Json(text);
}

// Any other text stays as it is, for the flag to refuse.
std::string count_text(const std::string& text) {
  std::string digits = text.substr(text.starts_with('+') ? 1 : 0);
  std::erase(digits, '_');
  if (digits.ends_with(".000")) return text;  // To many people, 4.000 is four thousand.
  double number = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  const bool is_count = error == std::errc() && stop == end && number >= 0 && number < 0x1p53 &&
                        number == std::trunc(number);
  return is_count ? std::to_string(static_cast<std::uint64_t>(number)) : text;
}

}  // namespace

std::string flag_text(const YAML::Node& node, const Option& flag) {
  const std::string& kind = flag.value_name;
  if (node.IsMap() && kind.ends_with("JSON")) {
    std::size_t room = kMaxValueBytes;
    return dump_json(json_of(node, flag, 0, room));
  }
  if (!node.IsScalar()) throw InvalidRequest(flag.name, "needs a single value");
  std::string text = node.Scalar();
  // A block of one line ends with a line break, which is no part of a name or a path.
  if (text.ends_with('\n') && text.find('\n') == text.size() - 1) text.pop_back();
  if (flag.is_switch()) {
    bool on = text == "1";
    if (!on && text != "0" && !YAML::convert<bool>::decode(node, on)) return text;
    return on ? "true" : "false";
  }
  if (flag.is_count()) return count_text(text);
  if (kind == lower_case(kind)) return lower_case(text);  // It lists the choices.
  return kind == "MODEL" || kind.starts_with("FILE") ? expand_home(text) : text;
}

}  // namespace tokendraw::cli
