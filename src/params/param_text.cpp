// Parameters' types, ranges and values as text, for messages, help and the reference page.
#include "params/param_text.h"

#include <array>
#include <charconv>
#include <cmath>

#include "tokendraw/param_table.h"

namespace tokendraw {
namespace {

template <typename Number>
  requires std::is_arithmetic_v<Number>
std::string text(Number value) {
  std::array<char, 32> buffer{};
  return {buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value).ptr};
}

std::string text(bool value) { return value ? "true" : "false"; }
std::string text(LogprobsMode mode) { return mode == LogprobsMode::raw ? "raw" : "processed"; }
std::string text(const GuidedDecoding& guided) { return std::string(to_string(guided.kind)); }

std::string text(EarlyStopping mode) {
  return mode == EarlyStopping::never ? "never" : text(mode == EarlyStopping::at_once);
}

// Control characters are escaped, since this goes to terminals.
std::string text(const std::string& value) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string quoted = "\"";
  for (const char letter : value) {
    const auto byte = static_cast<unsigned char>(letter);
    if (letter == '\n') {
      quoted += "\\n";
    } else if (byte < 0x20 || byte == 0x7f) {
      quoted += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
    } else {
      if (letter == '"' || letter == '\\') quoted += '\\';
      quoted += letter;
    }
  }
  return quoted + '"';
}

std::string text(const std::pair<const TokenId, double>& bias) {
  return text(bias.first) + ": " + text(bias.second);
}

template <typename List>
  requires requires { typename List::value_type; }
std::string text(const List& items) {
  constexpr std::size_t kShown = 8;
  std::string joined;
  std::size_t count = 0;
  for (const auto& item : items) {
    if (count > 0) joined += ", ";
    if (count++ == kShown) {
      joined += "and " + text(items.size() - kShown) + " more";
      break;
    }
    joined += text(item);
  }
  return '[' + joined + ']';
}

struct TypeText {
  template <typename T>
  using F = ParamField<T>;

  auto operator()(F<bool>) const { return "boolean"; }
  auto operator()(F<double>) const { return "number"; }
  auto operator()(F<std::int64_t>) const { return "integer"; }
  auto operator()(F<std::uint64_t>) const { return "64-bit integer"; }
  auto operator()(F<std::string>) const { return "string"; }
  auto operator()(F<TokenId>) const { return "token id"; }
  auto operator()(F<std::vector<TokenId>>) const { return "list of token ids"; }
  auto operator()(F<std::vector<std::vector<TokenId>>>) const { return "list of token id lists"; }
  auto operator()(F<std::vector<std::int64_t>>) const { return "list of integers"; }
  auto operator()(F<std::vector<float>>) const { return "list of numbers"; }
  auto operator()(F<std::vector<std::string>>) const { return "list of strings"; }
  auto operator()(F<std::map<TokenId, double>>) const { return "map of token ids to numbers"; }
  auto operator()(F<LogprobsMode>) const { return "raw or processed"; }
  auto operator()(F<EarlyStopping>) const { return "false (0), true (1) or never (2)"; }
  auto operator()(F<GuidedDecoding>) const {
    return "one of json, json_object, regex, grammar, choice or structural_tag";
  }
};

}  // namespace

std::string number_text(double value) { return text(value); }

std::string_view to_string(GuidedDecoding::Kind kind) {
  constexpr std::array kNames{"json",    "json_object", "regex",
                              "grammar", "choice",      "structural_tag"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string_view to_string(ParamNeeds needs) {
  return std::array{"row", "history", "text", "model"}.at(static_cast<std::size_t>(needs));
}

std::string Parameter::type_text() const { return std::visit(TypeText{}, field); }

std::string Parameter::range_text() const {
  if (std::isinf(range.low)) return "";
  if (std::isinf(range.high))
    return (range.excludes_low ? "above " : "at least ") + text(range.low);
  return (range.excludes_low ? "in (" : "in [") + text(range.low) + ", " + text(range.high) + "]";
}

std::string Parameter::value_text(const SamplingParams& params) const {
  if (!is_set(params)) return std::string(when_unset);
  return std::visit([&](auto member) { return text(*(params.*member)); }, field);
}

}  // namespace tokendraw
