// Why a call gets no answer. Each protocol gives it its own shape on the wire.
#pragma once

#include <stdexcept>
#include <string>

#include "json/values.h"
#include "tokendraw/error.h"

namespace tokendraw::server {

// what() reads "FIELD: problem", or is the problem alone if no field is at fault.
class ApiError : public std::runtime_error {
 public:
  ApiError(int status, std::string problem, std::string field = {})
      : std::runtime_error(field.empty() ? problem : field + ": " + problem),
        status_(status),
        field_(std::move(field)),
        problem_(std::move(problem)) {}
  explicit ApiError(const InvalidRequest& error) : ApiError(400, error.problem(), error.field()) {
    exceeds_context_ = dynamic_cast<const ContextLengthExceeded*>(&error) != nullptr;
  }

  // The exception being handled: InvalidRequest is 400, Overloaded 429, and any other 500.
  static ApiError from_current_exception();

  // The same error, with its field under the name that the client used.
  ApiError with_aliases(const FieldAliases& aliases) const;

  int status() const { return status_; }  // As HTTP numbers it.
  const std::string& field() const { return field_; }
  bool exceeds_context() const { return exceeds_context_; }
  bool is_temporary() const { return status_ == 429 || status_ == 503; }

 private:
  int status_;
  std::string field_;
  std::string problem_;
  bool exceeds_context_ = false;
};

inline const ApiError kShuttingDown(503, "the server is shutting down");
inline const ApiError kShutDown(503, "the server shut down before the answer was complete");

// Runs `work`. What it throws becomes an ApiError that names its field as the client did.
template <typename Work>
auto with_aliases(const FieldAliases& aliases, Work work) {
  try {
    return work();
  } catch (const std::exception&) {
    throw ApiError::from_current_exception().with_aliases(aliases);
  }
}

}  // namespace tokendraw::server
