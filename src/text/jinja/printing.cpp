#include "text/jinja/printing.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "text/jinja/error.h"
#include "text/jinja/text.h"

namespace tokendraw::jinja {
namespace {

std::string real_text(double value) {
  const double size = std::abs(value);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> buffer{};
  char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), value,
                            fixed ? std::chars_format::fixed : std::chars_format::scientific)
                  .ptr;
  const std::string text(buffer.data(), end);
  return fixed && text.find('.') == std::string::npos ? text + ".0" : text;
}

std::string hex_escape(char letter, char32_t code, int digits) {
  std::string text = {'\\', letter};
  while (digits-- > 0) text += "0123456789abcdef"[(code >> (4 * digits)) & 15];
  return text;
}

void append_python_string(std::string& out, std::string_view text) {
  constexpr auto kAbsent = std::string::npos;
  const std::string_view quote =
      text.find('\'') != kAbsent && text.find('"') == kAbsent ? "\"" : "'";
  append(out, quote);
  while (!text.empty()) {
    const std::string_view character = take_character(text);
    const char32_t code = code_point(character);
    if (character == quote || code == '\\') append(out, "\\");
    if (is_printable(code)) {
      append(out, character);
    } else if (code == '\n' || code == '\r' || code == '\t') {
      append(out, code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
    } else {
      append(out, code < 0x100     ? hex_escape('x', code, 2)
                  : code < 0x10000 ? hex_escape('u', code, 4)
                                   : hex_escape('U', code, 8));
    }
  }
  append(out, quote);
}

void append_repr(std::string& out, const Value& value) {
  const char* separator = "";
  if (value.is(Kind::undefined)) {
    append(out, "Undefined");
  } else if (value.is(Kind::none)) {
    append(out, "None");
  } else if (value.is(Kind::boolean)) {
    append(out, value.truthy() ? "True" : "False");
  } else if (value.is_number()) {
    append(out,
           value.is_integral() ? std::to_string(value.as_integer()) : real_text(value.as_real()));
  } else if (value.is_markup()) {
    unsupported("printing a safe string inside a list or a dict");
  } else if (value.is(Kind::string)) {
    append_python_string(out, value.as_string());
  } else if (value.is(Kind::list) || value.is(Kind::tuple)) {
    append(out, value.is(Kind::list) ? "[" : "(");
    for (const Value& item : value.as_list()) {
      append(out, std::exchange(separator, ", "));
      append_repr(out, item);
    }
    append(out, value.is(Kind::list) ? "]" : value.as_list().size() == 1 ? ",)" : ")");
  } else if (value.is(Kind::dict)) {
    append(out, "{");
    for (const auto& [key, item] : value.as_dict()) {
      append(out, std::exchange(separator, ", "));
      append_repr(out, key);
      append(out, ": ");
      append_repr(out, item);
    }
    append(out, "}");
  } else {
    unsupported("printing a " + value.type_name());
  }
}

class JsonWriter {
 public:
  JsonWriter(std::string& out, const TojsonOptions& style) : out_(out), style_(style) {}

  void write(const Value& value, int level) {
    if (value.is(Kind::string)) {
      write_string(value.as_string());
    } else if (value.is(Kind::list) || value.is(Kind::tuple)) {
      const List& items = value.as_list();
      write_each("[", "]", items.size(), level, [&](std::size_t i) { write(items[i], level + 1); });
    } else if (value.is(Kind::dict)) {
      write_object(value.as_dict(), level);
    } else {
      append(out_, scalar(value));
    }
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.truthy() ? "true" : "false";
    if (!value.is_number()) value.expected("a value that JSON can hold");
    return to_text(value);
  }

  void write_object(const Dict& dict, int level) {
    std::vector<const std::pair<Value, Value>*> entries;
    for (const auto& entry : dict) entries.push_back(&entry);
    if (style_.sort_keys) {
      std::ranges::sort(entries, [](const auto* left, const auto* right) {
        spend_bytes(left->first.as_string().size());
        return left->first.as_string() < right->first.as_string();
      });
    }
    write_each("{", "}", entries.size(), level, [&](std::size_t i) {
      const auto& [key, item] = *entries[i];
      write_string(key.is(Kind::string) ? key.as_string() : scalar(key));
      append(out_, style_.key_separator);
      write(item, level + 1);
    });
  }

  template <typename WriteItem>
  void write_each(const char* open, const char* close, std::size_t count, int level,
                  const WriteItem& write_item) {
    append(out_, open);
    for (std::size_t i = 0; i < count; ++i) {
      if (i > 0) append(out_, style_.item_separator);
      break_line(level + 1);
      write_item(i);
    }
    if (count > 0) break_line(level);
    append(out_, close);
  }

  void break_line(int level) {
    if (!style_.indent) return;
    append(out_, "\n");
    while (level-- > 0) append(out_, *style_.indent);
  }

  void write_string(std::string_view text) {
    constexpr std::string_view kSpecial = "\"\\\n\r\t\b\f";
    constexpr std::string_view kLetters = "\"\\nrtbf";
    append(out_, "\"");
    while (!text.empty()) {
      const std::string_view character = take_character(text);
      const char32_t code = code_point(character);
      if (const std::size_t special = kSpecial.find(character); special != std::string::npos) {
        append(out_, std::string{'\\', kLetters[special]});
      } else if (code >= 0x20 && (code < 0x7F || !style_.ensure_ascii)) {
        append(out_, character);
      } else if (code < 0x10000) {
        append(out_, hex_escape('u', code, 4));
      } else {
        append(out_, hex_escape('u', 0xD800 + ((code - 0x10000) >> 10), 4));
        append(out_, hex_escape('u', 0xDC00 + (code & 0x3FF), 4));
      }
    }
    append(out_, "\"");
  }

  std::string& out_;
  const TojsonOptions& style_;
};

}  // namespace

std::string to_text(const Value& value) {
  std::string text;
  if (value.is(Kind::string)) {
    append(text, value.as_string());
  } else if (!value.is(Kind::undefined)) {
    append_repr(text, value);
  }
  return text;
}

std::string escape_html(const Value& value) {
  std::string text = to_text(value);
  if (value.is_markup()) return text;
  for (const auto& [from, to] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}}) {
    text = replace(text, from, to);
  }
  return text;
}

std::string to_json(const Value& value, const TojsonOptions& style) {
  std::string text;
  JsonWriter(text, style).write(value, 0);
  return text;
}

}  // namespace tokendraw::jinja
