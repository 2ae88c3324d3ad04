// The exception by which every part of tokendraw refuses bad input.
//
//   try {
//     params.validate();
//   } catch (const InvalidRequest& error) {
//     reply(400, error.field(), error.problem());
//   }
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace tokendraw {

/// A fault in the caller's request. what() reads "FIELD: problem".
class InvalidRequest : public std::invalid_argument {
 public:
  InvalidRequest(std::string field, std::string problem)
      : std::invalid_argument(field + ": " + problem),
        field_(std::move(field)),
        problem_(std::move(problem)) {}

  /// The field at fault, such as "top_p".
  const std::string& field() const { return field_; }

  /// What is wrong with it, such as "must be at most 1".
  const std::string& problem() const { return problem_; }

 private:
  std::string field_;
  std::string problem_;
};

/// The prompt, with the tokens asked for, does not fit in the context. what() holds the words
/// "prompt is too long", by which agents know to shorten a chat and try again.
class ContextLengthExceeded : public InvalidRequest {
 public:
  using InvalidRequest::InvalidRequest;
};

}  // namespace tokendraw
