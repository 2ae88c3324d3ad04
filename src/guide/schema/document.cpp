#include "guide/schema/document.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <set>

#include "guide/grammar/guide_error.h"

namespace tokendraw::guide {
namespace {

constexpr int kMaxJsonDepth = 128;

std::string percent_decoded(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned byte = static_cast<unsigned char>(text[i]);
    if (byte == '%' && i + 2 < text.size() &&
        std::from_chars(&text[i + 1], &text[i + 2] + 1, byte, 16).ec == std::errc{}) {
      i += 2;
    }
    result += static_cast<char>(byte);
  }
  return result;
}

// What `reference`, which has no fragment, means in a document at `base` (RFC 3986, section 5.2).
std::string whole_uri(const std::string& base, const std::string& reference) {
  const auto scheme_size = [](const std::string& uri) {
    const std::size_t end = uri.find_first_of(":/?");
    return end != uri.npos && uri[end] == ':' ? end + 1 : 0;
  };
  if (scheme_size(reference) > 0) return reference;
  const std::size_t scheme = scheme_size(base);
  if (reference.starts_with("//")) return base.substr(0, scheme) + reference;
  const bool has_host = base.compare(scheme, 2, "//") == 0;
  const std::size_t start = has_host ? std::min(base.find('/', scheme + 2), base.size()) : scheme;
  std::filesystem::path path = std::filesystem::path("/") / base.substr(start);
  return base.substr(0, start) + path.replace_filename(reference).lexically_normal().string();
}

}  // namespace

Json parse_json(std::string_view text) {
  const auto visit = [](int depth, Json::parse_event_t, Json& value) {
    if (depth > kMaxJsonDepth) throw GuideError("the guide is nested more than 128 deep");
    if (value.is_number_float()) {
      const double number = value;
      if (number == std::trunc(number) && std::abs(number) < 0x1p53) {
        value = static_cast<std::int64_t>(number);
      }
    }
    return true;
  };
  try {
    return Json::parse(text, visit);
  } catch (const Json::exception& error) {
    const std::string message = error.what();
    throw GuideError("the guide is not JSON:" + message.substr(message.find(']') + 1));
  }
}

const Json* member(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() ? nullptr : &*found;
}

bool same_value(const Json& left, const Json& right) {
  if (!left.is_structured() || left.type() != right.type()) return left == right;
  if (left.size() != right.size()) return false;
  if (left.is_array()) return std::equal(left.begin(), left.end(), right.begin(), same_value);
  for (const auto& [key, value] : left.items()) {
    const Json* other = member(right, key);
    if (other == nullptr || !same_value(value, *other)) return false;
  }
  return true;
}

Document::Document(const Json& root, const std::string& root_path) {
  if (const Json* dialect = member(root, "$schema"); dialect && dialect->is_string()) {
    const std::string name = *dialect;
    for (const int draft : {0, 1, 2, 3, 4, 6, 7}) {
      if (name.find("draft-0" + std::to_string(draft)) != std::string::npos) draft_ = draft;
    }
    if (name.find("2019-09") != std::string::npos) draft_ = 2019;
    if (draft_ < 4) throw GuideError("$schema", root_path, "drafts before 4 are not supported");
  }
  index(root, {root_path, &resources_.emplace("", &root).first->first, &root}, Role::schema);
}

Document::Role Document::role_under(Role parent, const std::string& key) {
  static const std::set<std::string> data{"const", "default", "enum", "example", "examples"};
  static const std::set<std::string> by_name{
      "$defs",     "definitions", "dependencies", "dependentSchemas", "patternProperties",
      "properties"};
  if (parent != Role::schema) return parent == Role::data ? Role::data : Role::schema;
  if (data.contains(key)) return Role::data;
  return by_name.contains(key) ? Role::schemas_by_name : Role::schema;
}

void Document::read_names(const Json& schema, Location& location) {
  const Json* id = member(schema, draft_ == 4 ? "id" : "$id");
  if (id && id->is_string() && (draft_ > 7 || !member(schema, "$ref"))) {
    const std::string name = *id;
    if (name.starts_with('#')) {
      anchors_[{location.resource, name.substr(1)}] = &schema;
    } else if (!name.empty()) {
      const std::string uri = whole_uri(*location.base, name.substr(0, name.find('#')));
      location.base = &resources_.emplace(uri, &schema).first->first;
      location.resource = &schema;
    }
  }
  if (const Json* anchor = member(schema, "$anchor"); anchor && anchor->is_string()) {
    anchors_[{location.resource, anchor->get<std::string>()}] = &schema;
  }
}

void Document::index(const Json& node, Location location, Role role) {
  if (role == Role::schema) read_names(node, location);
  locations_[&node] = location;
  if (!node.is_structured()) return;
  // Messages show only so much of a path, and keeping all of each could take gigabytes.
  constexpr std::size_t kMaxPathBytes = 300;
  for (const auto& [key, child] : node.items()) {
    const std::string step = (Json::json_pointer() / key).to_string();
    index(child,
          {(location.path + step).substr(0, kMaxPathBytes), location.base, location.resource},
          role_under(role, key));
  }
}

const Json& Document::resolve(const Json& schema) const {
  const auto error = [&](const std::string& problem) {
    return GuideError("$ref", path(schema), problem);
  };
  if (!schema["$ref"].is_string()) throw error("must be a string");
  const std::string reference = schema["$ref"];
  const std::size_t hash = std::min(reference.find('#'), reference.size());
  const Location& location = locations_.at(&schema);
  const Json* resource = location.resource;
  if (hash > 0) {
    const auto named = resources_.find(whole_uri(*location.base, reference.substr(0, hash)));
    if (named == resources_.end()) throw error(reference + " is outside the schema");
    resource = named->second;
  }
  const std::string fragment =
      percent_decoded(reference.substr(std::min(hash + 1, reference.size())));
  if (const auto anchor = anchors_.find({resource, fragment}); anchor != anchors_.end()) {
    return *anchor->second;
  }
  try {
    return resource->at(Json::json_pointer(fragment));
  } catch (const Json::exception&) {
    throw error(reference + " points to nothing");
  }
}

}  // namespace tokendraw::guide
