#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <unordered_map>

namespace tokendraw::guide {

// Properties are generated in the order in which the schema lists them.
using Json = nlohmann::ordered_json;

// Throws GuideError. Whole numbers become integers, however they were written.
Json parse_json(std::string_view text);

// Null unless `object` is an object that has `key`.
const Json* member(const Json& object, std::string_view key);

// As JSON Schema compares, whatever the order of keys.
bool same_value(const Json& left, const Json& right);

// A whole schema: where its parts are, and what its references mean.
class Document {
 public:
  // `root` must outlive it.
  Document(const Json& root, const std::string& root_path);

  // 4, 6, 7, 2019 or 2020.
  int draft() const { return draft_; }

  const std::string& path(const Json& node) const { return locations_.at(&node).path; }

  // What the `$ref` of `schema` points to. Throws GuideError.
  const Json& resolve(const Json& schema) const;

 private:
  struct Location {
    std::string path;
    const std::string* base;  // The URI that references here are relative to.
    const Json* resource;     // What "#" means here.
  };

  // Only a schema's `$id` and `$anchor` count, not those in an example or a constant.
  enum class Role { schema, schemas_by_name, data };

  static Role role_under(Role parent, const std::string& key);
  void read_names(const Json& schema, Location& location);
  void index(const Json& node, Location location, Role role);

  int draft_ = 2020;
  std::unordered_map<const Json*, Location> locations_;
  std::map<std::string, const Json*> resources_;  // By their whole URIs.
  std::map<std::pair<const Json*, std::string>, const Json*> anchors_;
};

}  // namespace tokendraw::guide
