#include "server/triton/compression.h"

#include <fmt/format.h>

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <memory>
#include <ranges>

namespace tokendraw::server::triton {
namespace {

using StreamEnd = std::unique_ptr<z_stream, int (*)(z_stream*)>;

// HTTP's "deflate" is zlib's format.
int window_bits(std::string_view encoding) {
  return encoding == "gzip" ? MAX_WBITS + 16 : MAX_WBITS;
}

z_stream reading(std::string_view data) {
  return {.next_in = reinterpret_cast<const Bytef*>(data.data()),
          .avail_in = static_cast<uInt>(data.size())};
}

std::string first_accepted(std::string_view accepted) {
  for (const auto part : std::views::split(accepted, ',')) {
    std::string item(part.begin(), part.end());
    std::erase(item, ' ');
    const std::size_t weight = item.find(";q=");
    const bool is_refused =
        weight != item.npos && item.find_first_not_of("0.", weight + 3) == item.npos;
    item = item.substr(0, weight);
    if (!is_refused && (item == "gzip" || item == "deflate")) return item;
  }
  return "";
}

}  // namespace

std::string unpack(std::string_view body, std::string_view encoding, std::size_t max_bytes) {
  if (encoding != "gzip" && encoding != "deflate") {
    throw ApiError(415, "Content-Encoding must be gzip or deflate");
  }
  z_stream stream = reading(body);
  if (inflateInit2(&stream, window_bits(encoding)) != Z_OK) throw std::bad_alloc();
  const StreamEnd end(&stream, inflateEnd);

  std::string unpacked;
  std::array<char, 1 << 14> chunk;
  for (int status = Z_OK; status != Z_STREAM_END || stream.avail_in > 0;) {
    if (status == Z_STREAM_END) inflateReset(&stream);  // A gzip file may have several members.
    stream.next_out = reinterpret_cast<Bytef*>(chunk.data());
    stream.avail_out = chunk.size();
    status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) {
      throw ApiError(400, fmt::format("the body is not whole {} data", encoding));
    }
    const std::size_t size = chunk.size() - stream.avail_out;
    if (unpacked.size() + size > max_bytes) {
      throw ApiError(413, fmt::format("the body unpacks to more than {} bytes", max_bytes));
    }
    unpacked.append(chunk.data(), size);
  }
  return unpacked;
}

HttpReply pack(HttpReply reply, std::string_view accepted) {
  const std::string encoding = first_accepted(accepted);
  if (encoding.empty()) return reply;
  z_stream stream = reading(reply.body);
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window_bits(encoding), 8,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const StreamEnd end(&stream, deflateEnd);
  std::string packed(deflateBound(&stream, reply.body.size()), '\0');
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  reply.body = std::move(packed);
  reply.headers.emplace_back("Content-Encoding", encoding);
  return reply;
}

}  // namespace tokendraw::server::triton
