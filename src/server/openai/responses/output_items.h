// A response's `output`, and the events that build it up.
#pragma once

#include <vector>

#include "server/openai/responses/events.h"

namespace tokendraw::server::openai::responses {

enum class Status { in_progress, completed, incomplete, failed };

std::string_view to_string(Status status);

// Only the last item is ever open, and opening one completes the one before.
class OutputItems {
 public:
  enum class Kind { reasoning, message, function_call };

  bool is_open(Kind kind) const;
  bool has_answer() const;  // Any item but reasoning.

  // `members` are a call's id and name, as JSON members that each follow a comma.
  void open(Kind kind, Events& events, std::string members = {});

  // Adds to the open item's text or arguments. `logprobs` is a message's, as a JSON list.
  void extend(std::string_view text, Events& events, std::string_view logprobs = "[]");

  // Does nothing if no item is open.
  void close(Status status, Events& events);

  void append_to(std::string& out) const;

 private:
  struct Item {
    Kind kind;
    std::string id;
    std::string members;
    Status status = Status::in_progress;
    std::string text;
    std::string logprobs;  // A JSON list, without its brackets.

    void append_to(std::string& out) const;
    void append_part(std::string& out) const;
  };

  void send_item(std::string_view type, Events& events) const;
  void send_part(std::string_view type, Events& events) const;
  void append_place(std::string& out) const;

  std::vector<Item> items_;
};

}  // namespace tokendraw::server::openai::responses
