// Finds the protocol and the route for a request's method and path.
#pragma once

#include <string>
#include <vector>

#include "server/http/protocol.h"

namespace tokendraw::server {

class Router {
 public:
  struct Match {
    const Protocol* protocol = nullptr;  // Never null.
    const Route* route = nullptr;        // Null if no route has this method and path.
    std::string other_methods;           // Then, those that the path does have.
  };

  // A path that no prefix claims gets the first protocol's error shape.
  explicit Router(std::vector<Protocol> protocols) : protocols_(std::move(protocols)) {}

  // Takes the first route that fits, and fills the request's arguments.
  Match match(HttpRequest& request) const;

 private:
  std::vector<Protocol> protocols_;
};

}  // namespace tokendraw::server
