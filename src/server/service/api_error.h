#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace tokendraw::server {

// Pairs of a field's name in the engine and the name that the client used for it.
using FieldAliases = std::vector<std::pair<std::string, std::string>>;

// Why a call gets no answer. Each protocol gives it its own shape.
class ApiError : public std::runtime_error {
 public:
  ApiError(int status, const std::string& message, std::string field = {})
      : std::runtime_error(message), status_(status), field_(std::move(field)) {}

  // The exception being handled: InvalidRequest is 400, Overloaded 429, and a surprise 500.
  static ApiError from_current_exception();

  ApiError with_aliases(const FieldAliases& aliases) const;

  int status() const { return status_; }               // As HTTP numbers it.
  const std::string& field() const { return field_; }  // Empty if no field is at fault.
  bool is_temporary() const { return status_ == 429 || status_ == 503; }

 private:
  int status_;
  std::string field_;
};

}  // namespace tokendraw::server
