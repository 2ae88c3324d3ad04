#include "guide/messages.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdint>

namespace tokendraw::guide {
namespace {

constexpr int kPollMilliseconds = 10;

// `direction` is POLLIN or POLLOUT.
bool transfer(int socket, short direction, void* data, std::size_t size,
              const KeepWaiting& keep_waiting) {
  for (char* bytes = static_cast<char*>(data); size > 0;) {
    if (keep_waiting && !keep_waiting()) return false;
    pollfd ready{socket, direction, 0};
    if (poll(&ready, 1, keep_waiting ? kPollMilliseconds : -1) <= 0) continue;
    const ssize_t count = direction == POLLIN
                              ? recv(socket, bytes, size, MSG_DONTWAIT)
                              : send(socket, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (count <= 0) return false;
    bytes += count;
    size -= count;
  }
  return true;
}

}  // namespace

// The number of parts, their sizes, then their bytes.
bool send_message(int socket, const Message& message, const KeepWaiting& keep_waiting) {
  std::vector<std::uint64_t> header{message.size()};
  std::string body;
  for (const std::string& part : message) {
    header.push_back(part.size());
    body += part;
  }
  return transfer(socket, POLLOUT, header.data(), header.size() * sizeof header[0], keep_waiting) &&
         transfer(socket, POLLOUT, body.data(), body.size(), keep_waiting);
}

std::optional<Message> receive_message(int socket, const KeepWaiting& keep_waiting) {
  std::uint64_t count = 0;
  if (!transfer(socket, POLLIN, &count, sizeof count, keep_waiting)) return std::nullopt;
  std::vector<std::uint64_t> sizes(count);
  if (!transfer(socket, POLLIN, sizes.data(), count * sizeof count, keep_waiting))
    return std::nullopt;
  std::size_t total = 0;
  for (const std::uint64_t size : sizes) total += size;
  std::string body(total, '\0');
  if (!transfer(socket, POLLIN, body.data(), total, keep_waiting)) return std::nullopt;

  Message message;
  message.reserve(count);
  std::size_t offset = 0;
  for (const std::uint64_t size : sizes) {
    message.emplace_back(body, offset, size);
    offset += size;
  }
  return message;
}

}  // namespace tokendraw::guide
