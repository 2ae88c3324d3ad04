#include "guide/schema/document.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <ranges>

namespace tokendraw::guide {
namespace {

constexpr std::size_t kMaxKeysToScan = 16;
constexpr std::size_t kMaxPathBytes = 300;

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

// The JSON Pointer from `from` to `node`, if it is in there.
std::optional<std::string> pointer_to(const Json& node, const Json& from) {
  if (&from == &node) return "";
  if (!from.is_structured()) return std::nullopt;
  for (const auto& [key, child] : from.items()) {
    if (const std::optional rest = pointer_to(node, child)) {
      return (Json::json_pointer() / key).to_string() + *rest;
    }
  }
  return std::nullopt;
}

}  // namespace

Document::Document(const Json& root, const std::string& root_path)
    : root_(root), root_path_(root_path) {
  if (const Json* dialect = member(root, "$schema"); dialect && dialect->is_string()) {
    const std::string name = *dialect;
    for (const int draft : {0, 1, 2, 3, 4, 6, 7}) {
      if (name.find("draft-0" + std::to_string(draft)) != std::string::npos) draft_ = draft;
    }
    if (name.find("2019-09") != std::string::npos) draft_ = 2019;
    if (draft_ < 4) throw GuideError("$schema", root_path, "drafts before 4 are not supported");
  }
  index(root, {&resources_.emplace("", &root).first->first, &root}, Role::schema);
}

std::string Document::path(const Json& node) const {
  return (root_path_ + pointer_to(node, root_).value_or("")).substr(0, kMaxPathBytes);
}

const Json* Document::find(const Json& object, std::string_view key) const {
  if (!object.is_object() || object.size() <= kMaxKeysToScan) return member(object, key);
  const auto& members = large_objects_.at(&object);
  const auto found = members.find(key);
  return found == members.end() ? nullptr : found->second;
}

Document::Role Document::role_under(Role parent, std::string_view key) {
  if (parent != Role::schema) return parent == Role::data ? Role::data : Role::schema;
  if (is_any_of(key, {"const", "default", "enum", "example", "examples"})) return Role::data;
  return is_any_of(key, {"$defs", "definitions", "dependencies", "dependentSchemas",
                         "patternProperties", "properties"})
             ? Role::schemas_by_name
             : Role::schema;
}

void Document::read_names(const Json& schema, Scope& scope) {
  const Json* id = member(schema, draft_ == 4 ? "id" : "$id");
  if (id && id->is_string() && (draft_ > 7 || !member(schema, "$ref"))) {
    const std::string name = *id;
    if (name.starts_with('#')) {
      anchors_[{scope.resource, name.substr(1)}] = &schema;
    } else if (!name.empty()) {
      const std::string uri = whole_uri(*scope.base, name.substr(0, name.find('#')));
      scope.base = &resources_.emplace(uri, &schema).first->first;
      scope.resource = &schema;
    }
  }
  if (const Json* anchor = member(schema, "$anchor"); anchor && anchor->is_string()) {
    anchors_[{scope.resource, anchor->get<std::string>()}] = &schema;
  }
}

void Document::index(const Json& node, Scope scope, Role role) {
  if (node.is_array()) {
    for (const Json& item : node) index(item, scope, role_under(role, ""));
  }
  if (!node.is_object()) return;
  if (role == Role::schema) read_names(node, scope);
  for (const auto& [key, child] : node.get_ref<const Json::object_t&>()) {
    if (key == "$ref") references_.emplace(&node, Reference{scope});
    if (node.size() > kMaxKeysToScan) large_objects_[&node].emplace(key, &child);
    if (child.is_structured()) index(child, scope, role_under(role, key));
  }
}

const Json& Document::resolve(const Json& schema) const {
  const Reference& reference = references_.at(&schema);
  if (reference.target != nullptr) return *reference.target;
  blaming("$ref", schema, [&] {
    if (!schema["$ref"].is_string()) throw GuideError("must be a string");
    reference.target = &look_up(schema["$ref"], reference.scope);
  });
  return *reference.target;
}

const Json& Document::look_up(const std::string& reference, const Scope& scope) const {
  const std::size_t hash = std::min(reference.find('#'), reference.size());
  const Json* resource = scope.resource;
  if (hash > 0) {
    const auto named = resources_.find(whole_uri(*scope.base, reference.substr(0, hash)));
    if (named == resources_.end()) throw GuideError(reference + " is outside the schema");
    resource = named->second;
  }
  const std::string fragment =
      percent_decoded(reference.substr(std::min(hash + 1, reference.size())));
  const auto anchor = anchors_.find({resource, fragment});
  const Json* target = anchor != anchors_.end() ? anchor->second : follow(*resource, fragment);
  if (target == nullptr) throw GuideError(reference + " points to nothing");
  return *target;
}

// Null if the JSON Pointer is malformed or leads nowhere.
const Json* Document::follow(const Json& start, const std::string& pointer) const {
  try {
    std::vector<std::string> steps;
    for (Json::json_pointer rest(pointer); !rest.empty(); rest.pop_back()) {
      steps.push_back(rest.back());
    }
    const Json* node = &start;
    for (const std::string& step : std::views::reverse(steps)) {
      node = node->is_array() ? &node->at(Json::json_pointer() / step) : find(*node, step);
      if (node == nullptr) break;
    }
    return node;
  } catch (const Json::exception&) {
    return nullptr;
  }
}

}  // namespace tokendraw::guide
