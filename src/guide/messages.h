// What the compiler and its worker process say to each other over a socket.
//
// The first message holds the bytes of each token, and its reply is empty. Each later one is a
// guide: its kind as one byte, its text, then its choices. The reply is {kCompiled, the packed
// grammar, warnings...} or {kRejected, why}.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tokendraw::guide {

using Message = std::vector<std::string>;

inline constexpr const char* kCompiled = "compiled";
inline constexpr const char* kRejected = "refused";

// Asked every few milliseconds whether to go on waiting. An empty one waits for ever.
using KeepWaiting = std::function<bool()>;

// Each fails if the other side has gone or `keep_waiting` says no.
bool send_message(int socket, const Message& message, const KeepWaiting& keep_waiting = {});
std::optional<Message> receive_message(int socket, const KeepWaiting& keep_waiting = {});

}  // namespace tokendraw::guide
