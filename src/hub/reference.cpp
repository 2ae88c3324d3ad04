#include "hub/reference.h"

#include <initializer_list>
#include <stdexcept>
#include <string_view>

#include "hub/text.h"
#include "text/ascii.h"

namespace tokendraw::hub {
namespace {

bool take_prefix(std::string_view& text, std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (lower_case(text.substr(0, prefix.size())) != prefix) continue;
    text.remove_prefix(prefix.size());
    return true;
  }
  return false;
}

std::string take_until(std::string_view& text, std::string_view ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(taken.size());
  return std::string(taken);
}

bool take_host(std::string_view& text) {
  return take_prefix(text, {"hf.co/", "huggingface.co/", "www.huggingface.co/"});
}

bool take_view(std::string_view& text) {
  return take_prefix(text, {"/tree/", "/blob/", "/resolve/"});
}

// The slashes of a pull request's revision, refs/pr/1, may stand unescaped in a path.
std::string take_revision(std::string_view& text) {
  const std::string start = take_prefix(text, {"refs/pr/"}) ? "refs/pr/" : "";
  return start + unescape(take_until(text, "/:"));
}

Reference parse_url(std::string_view text) {
  const bool has_host = !take_prefix(text, {"hf://models/", "hf://"});
  take_prefix(text, {"https://", "http://"});
  if (has_host && !take_host(text)) {
    throw std::runtime_error("a model's URL must be at huggingface.co; or download the file first");
  }
  text = text.substr(0, text.find_first_of("?#"));
  while (text.ends_with('/')) text.remove_suffix(1);

  Reference reference{take_until(text, "/:@")};
  bool has_revision = has_host && take_view(text);  // A few old models have no owner.
  if (!has_revision && take_prefix(text, {"/"})) {
    reference.repository += "/" + take_until(text, "/:@");
    has_revision = has_host && take_view(text);
  }
  if (has_revision || take_prefix(text, {"@"})) reference.revision = take_revision(text);
  if (!text.empty()) reference.selector = unescape(text.substr(1));
  return reference;
}

Reference parse_name(std::string_view text) {
  Reference reference{take_until(text, ":@")};
  if (take_prefix(text, {"@"})) reference.revision = take_until(text, ":");
  while (text.ends_with('/')) text.remove_suffix(1);
  if (!text.empty()) reference.selector = text.substr(1);
  return reference;
}

}  // namespace

bool is_url(const std::string& name) {
  std::string_view text = name;
  return name.find("://") != std::string::npos || take_host(text);
}

Reference parse_reference(const std::string& name, const std::string& revision) {
  Reference reference = is_url(name) ? parse_url(name) : parse_name(name);
  // A browser puts main in every link, so there it is no choice.
  if (reference.revision.empty() || reference.revision == "main") {
    reference.revision = revision.empty() ? "main" : revision;
  } else if (!revision.empty() && revision != reference.revision) {
    throw std::runtime_error("its name has the revision " + reference.revision + ", not " +
                             revision);
  }
  return reference;
}

}  // namespace tokendraw::hub
