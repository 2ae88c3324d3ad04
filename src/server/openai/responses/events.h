// Writes and numbers a response's server-sent events.
#pragma once

#include "server/service/json_text.h"

namespace tokendraw::server::openai::responses {

// Until write_to() it drops the events, as a whole reply needs.
class Events {
 public:
  void write_to(std::string& out) { out_ = &out; }

  // `append_members(out)` writes the event's own members, each after a comma.
  template <typename AppendMembers>
  void send(std::string_view type, AppendMembers append_members) {
    if (out_ == nullptr) return;
    append(*out_, "event: {0}\ndata: {{\"type\":\"{0}\",\"sequence_number\":{1}", type, sent_++);
    append_members(*out_);
    *out_ += "}\n\n";
  }

 private:
  std::string* out_ = nullptr;
  std::size_t sent_ = 0;
};

}  // namespace tokendraw::server::openai::responses
