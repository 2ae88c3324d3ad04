// A whole schema: where its parts are, and what its references mean.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "guide/grammar/guide_error.h"
#include "guide/schema/json.h"

namespace tokendraw::guide {

inline bool is_any_of(std::string_view keyword, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, keyword) != names.end();
}

class Document {
 public:
  // `root` must outlive it.
  Document(const Json& root, const std::string& root_path);

  // 4, 6, 7, 2019 or 2020.
  int draft() const { return draft_; }

  // For a message: it searches the whole document.
  std::string path(const Json& node) const;

  // Runs `work`, and blames a GuideError that names no keyword yet on this one of `schema`.
  template <class Work>
  auto blaming(std::string_view keyword, const Json& schema, Work&& work) const {
    return guide::blaming(keyword, [&] { return path(schema); }, work);
  }

  // As member(), but quick for an object of this document with any number of keys.
  const Json* find(const Json& object, std::string_view key) const;

  // What the `$ref` of `schema` points to. Throws GuideError.
  const Json& resolve(const Json& schema) const;

 private:
  struct Scope {
    const std::string* base;  // The URI that references here are relative to.
    const Json* resource;     // What "#" means here.
  };

  struct Reference {
    Scope scope;
    mutable const Json* target = nullptr;  // Once it has been looked up.
  };

  // Only a schema's `$id` and `$anchor` count, not those in an example or a constant.
  enum class Role { schema, schemas_by_name, data };

  static Role role_under(Role parent, std::string_view key);
  void read_names(const Json& schema, Scope& scope);
  void index(const Json& node, Scope scope, Role role);
  const Json& look_up(const std::string& reference, const Scope& scope) const;
  const Json* follow(const Json& start, const std::string& pointer) const;

  const Json& root_;
  std::string root_path_;
  int draft_ = 2020;
  std::unordered_map<const Json*, Reference> references_;  // By the schemas that have a `$ref`.
  std::map<std::string, const Json*> resources_;           // By their whole URIs.
  std::map<std::pair<const Json*, std::string>, const Json*> anchors_;
  std::unordered_map<const Json*, std::unordered_map<std::string_view, const Json*>> large_objects_;
};

}  // namespace tokendraw::guide
