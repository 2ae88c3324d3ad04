// How a template fails: by a fault, by its own raise_exception, or by using what we do not support.
#pragma once

#include <stdexcept>
#include <string>

namespace tokendraw::jinja {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  Error(int line, const std::string& problem)
      : std::runtime_error("line " + std::to_string(line) + ": " + problem) {}
};

// The template itself called raise_exception.
class Raised : public Error {
 public:
  using Error::Error;
};

// For what jinja2 would render and we cannot promise to render alike.
[[noreturn]] inline void unsupported(const std::string& what) {
  throw Error(what + " is not supported");
}

}  // namespace tokendraw::jinja
