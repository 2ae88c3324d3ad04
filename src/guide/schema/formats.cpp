#include "guide/schema/formats.h"

#include <map>

#include "guide/grammar/guide_error.h"

namespace tokendraw::guide {
namespace {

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

  const std::string label = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*";
  const std::string host = label + R"((\.)" + label + ")*";
  const std::string email = R"([\w%+-]+(\.[\w%+-]+)*@()" + label + R"(\.)+[a-zA-Z]{2,})";
  // 63 characters in all keeps each label within its limit too.
  const std::string hostname = "(?=.{1,63}$)" + host;

  const auto path_char = [&](const std::string& more) {
    return R"(([\w.~!$&'()*+,;=@)" + more + "-]|%" + hex + "{2})";
  };
  const std::string segments = "(/" + path_char(":/") + "*)?";
  const std::string ending = R"((\?)" + path_char(":/?") + "*)?(#" + path_char(":/?") + "*)?";
  const std::string uri = "[a-z][a-z0-9+.-]{0,15}:(//" + host + R"((:\d{1,4})?|)" + path_char(":") +
                          "+)" + segments + ending;
  const std::string reference = uri + "|(?!//)" + path_char("") + "*" + segments + ending;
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
      {"hostname", hostname},
      {"idn-hostname", hostname},
      {"ipv4", octet + R"((\.)" + octet + "){3}"},
      {"ipv6", ipv6},
      {"uri", uri},
      {"iri", uri},
      {"uri-reference", reference},
      {"iri-reference", reference},
      {"uri-template", R"(([\w.~!$&()*+,;=:@/?#-]|\{\w+\})*)"},
      {"json-pointer", pointer},
      {"relative-json-pointer", R"((0|[1-9]{1,3})(#|)" + pointer + ")"},
      {"uuid", uuid(hex, hex)},
      {"uuid4", uuid("4", "[89abAB]")},  // Pydantic's.
  };
}

}  // namespace

std::optional<std::string> format_pattern(std::string_view format) {
  static const auto patterns = make_format_patterns();
  if (format == "regex") throw GuideError("the format \"regex\" cannot be enforced");
  const auto found = patterns.find(format);
  return found == patterns.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tokendraw::guide
