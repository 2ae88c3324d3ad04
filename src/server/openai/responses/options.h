// What a response needs of its request: the fields to repeat, and its functions' namespaces.
#pragma once

#include <map>
#include <string>

namespace tokendraw::server::openai::responses {

struct NamespacedFunction {
  std::string space;
  std::string name;
};

// Templates know no namespaces, so the model sees NAMESPACE__NAME. That is the key.
using NamespacedFunctions = std::map<std::string, NamespacedFunction>;

struct ResponseOptions {
  std::string repeated;  // The fields that it gives back, as the members of a JSON object.
  NamespacedFunctions namespaced;
};

}  // namespace tokendraw::server::openai::responses
