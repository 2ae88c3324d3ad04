#include "chat/text_mask.h"

#include <algorithm>
#include <cstdio>

#include "text/ascii.h"
#include "text/utf8.h"
#include "tokendraw/error.h"

namespace tokendraw::chat {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

// Rare ideographs: they are printable, have no case and are no space, so filters leave them alone.
constexpr char32_t kFirstStandIn = 0x20000;
constexpr char32_t kLastStandIn = 0x2A6D6;
constexpr std::size_t kStandInBytes = 4;
constexpr std::size_t kEscapedBytes = 12;

bool is_letter_or_digit(char byte) {
  return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

bool is_blank(std::string_view character) {
  return static_cast<unsigned char>(character[0]) <= ' ';
}

bool is_outside(std::string_view character) { return !is_letter_or_digit(character[0]); }

std::string_view inside_of(std::string_view text) {
  return strip_end(strip_start(text, is_outside), is_outside);
}

// The keys and the words that a template may look for, such as .name and "/think".
std::set<std::string, std::less<>> words_of(std::string_view source) {
  const auto is_in_word = [](char byte) {
    return is_letter_or_digit(byte) || byte == '_' || byte == '/';
  };
  std::set<std::string, std::less<>> words;
  for (std::size_t at = 0; (at = source.find_first_of(".'\"", at)) != kNowhere;) {
    const std::string_view rest = source.substr(++at);
    words.emplace(rest.begin(), std::ranges::find_if_not(rest, is_in_word));
  }
  return words;
}

// A character as tojson writes it with ensure_ascii.
std::string ascii_json(std::string_view character) {
  if (character.empty()) return {};
  const char32_t code = code_point(character);
  if (character.size() == 1) return (code == '"' || code == '\\' ? "\\" : "") + encode_utf8(code);
  const auto unit = [](char32_t value) {
    std::array<char, 16> text{};
    std::snprintf(text.data(), text.size(), "\\u%04x", static_cast<unsigned>(value));
    return std::string(text.data());
  };
  if (code < 0x10000) return unit(code);
  return unit(0xD800 + ((code - 0x10000) >> 10)) + unit(0xDC00 + (code & 0x3FF));
}

}  // namespace

MaskRules::MaskRules(const SpecialNames& names, std::string_view template_source)
    : names_(names), template_words_(words_of(template_source)) {
  for (const SpecialNames::Name& name : names.all()) {
    may_be_edge_[static_cast<unsigned char>(name.text[0])] = true;
    std::string_view rest = name.text;
    const std::string_view first = take_character(rest);
    std::string_view last = first;
    while (!rest.empty()) last = take_character(rest);
    for (const std::string_view edge : {first, last}) {
      if (!is_outside(edge) || is_blank(edge) || edge == "_") continue;
      brackets_.insert(edge);
      may_be_edge_[static_cast<unsigned char>(edge[0])] = true;
    }
    const std::string_view inside = inside_of(name.text);
    if (!inside.empty()) insides_.insert(lower_case(inside));
    longest_inside_ = std::max(longest_inside_, inside.size());
  }
}

std::size_t MaskRules::find_edge(std::string_view text) const {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!may_be_edge_[static_cast<unsigned char>(text[at])]) continue;
    std::string_view rest = text.substr(at);
    if (names_.at_start(rest) != nullptr || brackets_.contains(take_character(rest))) return at;
  }
  return kNowhere;
}

std::size_t MaskRules::find_inside(std::string_view text) const {
  const std::string_view inside = inside_of(text);
  if (inside.size() > longest_inside_ || !insides_.contains(lower_case(inside))) return kNowhere;
  if (template_words_.contains(strip_end(strip_start(text, is_blank), is_blank))) return kNowhere;
  return inside.data() - text.data();
}

std::string TextMask::mask_edges(std::string_view text, std::span<const std::string> kept) {
  std::string masked;
  for (std::size_t at = 0; (at = rules_.find_edge(text)) != kNowhere;) {
    masked += text.substr(0, at);
    text.remove_prefix(at);
    const auto marker = std::ranges::find_if(
        kept, [&](const std::string& one) { return !one.empty() && text.starts_with(one); });
    if (marker == kept.end()) {
      masked += stand_in(take_character(text));
    } else {
      masked += *marker;
      text.remove_prefix(marker->size());
    }
  }
  return masked += text;
}

std::string TextMask::mask(std::string_view text, std::span<const std::string> kept) {
  const std::size_t inside = rules_.find_inside(text);
  if (inside == kNowhere || rules_.find_edge(text) != kNowhere) return mask_edges(text, kept);
  // The letter itself must stay, since the template may change its case.
  return std::string(text).insert(inside + 1, stand_in(""));
}

const std::string& TextMask::stand_in(std::string_view character) {
  if (const auto known = stand_ins_.find(character); known != stand_ins_.end()) {
    return known->second;
  }
  for (std::size_t at = 0; (at = prompt_.find('\xF0', at)) != kNowhere; at += kStandInBytes) {
    taken_.insert(code_point(prompt_.substr(at, kStandInBytes)));
  }
  prompt_ = {};
  for (char32_t code = kLastStandIn; code >= kFirstStandIn; --code) {
    if (!taken_.insert(code).second) continue;
    const std::string chosen = encode_utf8(code);
    originals_.emplace(chosen, character);
    originals_.emplace(ascii_json(chosen), ascii_json(character));
    return stand_ins_.emplace(character, chosen).first->second;
  }
  throw InvalidRequest("messages", "hold every character from U+20000 to U+2A6D6; leave some out");
}

std::string TextMask::restore(std::string_view text) const {
  std::string restored;
  for (std::size_t at = 0; (at = text.find_first_of("\xF0\\")) != kNowhere;) {
    const auto original =
        originals_.find(text.substr(at, text[at] == '\\' ? kEscapedBytes : kStandInBytes));
    const bool is_stand_in = original != originals_.end();
    restored += text.substr(0, at + (is_stand_in ? 0 : 1));
    if (is_stand_in) restored += original->second;
    text.remove_prefix(at + (is_stand_in ? original->first.size() : 1));
  }
  return restored += text;
}

}  // namespace tokendraw::chat
