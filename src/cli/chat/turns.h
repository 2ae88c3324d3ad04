// A chat's messages, and the file that they are saved in.
#pragma once

#include <string>
#include <vector>

#include "tokendraw/chat.h"

namespace tokendraw::cli {

// A turn is a user's message and all that answers it. The system message is no part of this.
struct Turns {
  std::vector<ChatMessage> messages;
  std::size_t first_in_view = 0;  // Earlier messages no longer fit in the model's context.

  // Moves the older half of the turns out of view. False if only one turn is in view.
  bool narrow_view();

  // Takes off the last turn. False if there is none.
  bool drop_turn();

  // Takes off the assistant's last message, and any results of its calls.
  void drop_answer();

  // The first call of the last answer that has no result yet, or null.
  const ToolCall* open_call() const;
};

// Writes {"messages": [...]} in OpenAI's form, for the user's eyes only. Images are left out, and
// it returns how many. Throws InvalidRequest, also for a file that exists and may not be replaced.
std::size_t save_messages(const std::vector<ChatMessage>& messages, const std::string& path,
                          bool may_replace);

// Reads such a file, or a bare list of messages. Throws InvalidRequest.
std::vector<ChatMessage> load_messages(const std::string& path);

}  // namespace tokendraw::cli
