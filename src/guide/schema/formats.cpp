#include "guide/schema/formats.h"

#include <map>

namespace tokendraw::guide {
namespace {

// Any two of the characters from `first` to `last`, in order, with `between` between them.
std::string ordered_pairs(char first, char last, const std::string& between) {
  std::string pairs;
  for (char low = first; low <= last; ++low) {
    pairs += (low == first ? "" : "|") + (low + between) + '[' + low + '-' + last + ']';
  }
  return pairs;
}

// The common ground of ECMAScript, Python and Rust. Groups nest only so deep, as a pattern cannot
// count brackets.
std::string regex_syntax() {
  constexpr int kGroupDepth = 4;
  const std::string escape = R"(\\[dDsSwWnrt\\^$.|?*+()\[\]{}/-])";
  const std::string range = ordered_pairs('0', '9', "-") + "|" + ordered_pairs('a', 'z', "-") +
                            "|" + ordered_pairs('A', 'Z', "-");
  const std::string set = R"(\[\^?(-|-?([^\\\[\]^-]|)" + escape + "|" + range + R"()+-?)\])";
  const std::string count = R"(\{((\d|[1-9]\d\d?),?|\d,[1-9]\d\d?|[1-9]\d,[1-9]\d\d|)" +
                            ordered_pairs('0', '9', ",") + R"()\})";
  std::string syntax;
  for (int depth = 0; depth <= kGroupDepth; ++depth) {
    const std::string group = depth == 0 ? "" : R"(|\((\?:)?)" + syntax + R"(\))";
    syntax = R"(([|^$]|\\[bB]|([^\\^$|?*+()\[\]{}]|)" + escape + "|" + set + group + ")(([?*+]|" +
             count + R"()\??)?)*)";
  }
  return syntax;
}

std::map<std::string_view, std::string> make_format_patterns() {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string leap_day = R"((\d\d)" + fourth + "|" + fourth + "00)-02-29";
  const std::string date =
      R"((?!0000)(\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30))"
      "|(0[13578]|1[02])-31)|" +
      leap_day + ")";
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = clock + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + clock + ")";

  // RFC 3339 lets no unit be skipped between two others.
  const std::string n = R"(\d{1,6})";
  const std::string hours =
      "T(" + n + "H(" + n + "M(" + n + "S)?)?|" + n + "M(" + n + "S)?|" + n + "S)";
  const std::string days =
      "(" + n + "Y(" + n + "M(" + n + "D)?)?|" + n + "M(" + n + "D)?|" + n + "D)";

  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string hex = "[0-9a-fA-F]";
  const std::string group = hex + "{1,4}";
  const auto groups = [&](int most) {
    return most == 0 ? "" : "(" + group + "(:" + group + "){0," + std::to_string(most - 1) + "})?";
  };
  std::string ipv6 = group + "(:" + group + "){7}";
  for (int before = 0; before <= 7; ++before)
    ipv6 += "|" + groups(before) + "::" + groups(7 - before);

  const auto dotted = [](const std::string& part) { return part + R"((\.)" + part + ")*"; };
  const std::string label = "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*";
  // IDNA keeps labels such as "xn--a" for its own encoding.
  const std::string idn_label = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*";
  const std::string email =
      dotted(R"([\w!#$%&'*+/=?^`{|}~-]+)") + "@" + dotted(idn_label) + R"(\.[a-zA-Z]{2,})";
  const std::string name_lengths = "(?=.{1,253}$)(?=" + dotted("[^.]{1,63}") + "$)";

  const auto path_char = [&](const std::string& more) {
    return R"(([\w.~!$&'()*+,;=@)" + more + "-]|%" + hex + "{2})";
  };
  const std::string segments = "(/" + path_char(":/") + "*)?";
  const std::string ending = R"((\?)" + path_char(":/?") + "*)?(#" + path_char(":/?") + "*)?";
  const std::string port = R"((\d{1,4}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))";
  const std::string authority =
      R"(//([\w.~:-]+@)?)" + dotted(R"(\w+(-+\w+)*)") + "(:" + port + ")?";
  const std::string path = "/(" + path_char(":") + "+" + segments + ")?";
  const std::string uri = "(file://" + path + "|[a-zA-Z][a-zA-Z0-9+.-]{0,31}:((" + authority + "|" +
                          path_char(":") + "+)" + segments + "|" + path + "))" + ending;
  const std::string reference =
      uri + "|((" + authority + "|" + path_char("") + "+)" + segments + "|" + path + "|)" + ending;
  const std::string pointer = "(/([^~]|~[01])*)?";
  const auto uuid = [&](const std::string& version, const std::string& variant) {
    return hex + "{8}-" + hex + "{4}-" + version + hex + "{3}-" + variant + hex + "{3}-" + hex +
           "{12}";
  };

  return {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration", "P(" + days + "(" + hours + ")?|" + hours + "|" + n + "W)"},
      {"email", email},
      {"idn-email", email},
      {"hostname", name_lengths + dotted(label)},
      {"idn-hostname", name_lengths + dotted(idn_label)},
      {"ipv4", octet + R"((\.)" + octet + "){3}"},
      {"ipv6", ipv6},
      {"uri", uri},
      {"iri", uri},
      {"uri-reference", reference},
      {"iri-reference", reference},
      {"uri-template", R"(([\w.~!$&()*+,;=:@/?#-]|\{\w+\})*)"},
      {"json-pointer", pointer},
      {"relative-json-pointer", R"((0|[1-9]{1,3})(#|)" + pointer + ")"},
      {"regex", regex_syntax()},
      {"uuid", uuid(hex, hex)},
      {"uuid4", uuid("4", "[89abAB]")},  // Pydantic's.
  };
}

}  // namespace

std::optional<std::string> format_pattern(std::string_view format) {
  static const auto patterns = make_format_patterns();
  const auto found = patterns.find(format);
  return found == patterns.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tokendraw::guide
