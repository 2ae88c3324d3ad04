// All that a protocol needs to know of HTTP: it lists Routes, each of which turns an HttpRequest
// into an Answer. The connection does the waiting, the framing and the cancelling.
#pragma once

#include "server/service/request_group.h"

namespace tokendraw::server {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  std::string method;
  std::string path;                    // Without the query, and still percent-encoded.
  std::string query;                   // Likewise.
  std::vector<std::string> arguments;  // What the pattern's placeholders matched, decoded.
  Headers headers;
  std::string body;
  // What counts against the budget until the reply ends. It starts as the body's size, and a route
  // corrects it if it unpacks the body, or counts a part of it elsewhere.
  mutable std::size_t counted_bytes = 0;

  // The first header of that name, in any case; empty if there is none.
  std::string_view header(std::string_view name) const;

  // The first query parameter of that name, decoded; empty if there is none.
  std::string query_value(std::string_view name) const;
};

struct HttpReply {
  std::string body;
  int status = 200;
  std::string content_type = "application/json";
  Headers headers;
};

// A reply that is made once all of a group's requests have finished.
struct WholeReply {
  std::shared_ptr<RequestGroup> group;
  std::function<HttpReply(std::vector<Output> outputs)> render;
};

// Turns a group's chunks into a stream. Each method appends the bytes to send to `out`.
class StreamWriter {
 public:
  virtual ~StreamWriter() = default;

  virtual void write(RequestGroup::Chunk chunk, std::string& out) = 0;
  virtual void finish(std::string& /*out*/) {}
  virtual void fail(const ApiError& error, std::string& out) = 0;  // In place of finish().
};

inline constexpr const char* kEventStream = "text/event-stream; charset=utf-8";

// A reply whose head goes out once all of a group's requests have passed their checks. Until then a
// failure is an ordinary error reply.
struct StreamedReply {
  std::shared_ptr<RequestGroup> group;
  std::unique_ptr<StreamWriter> writer;
  const char* content_type = kEventStream;
};

using Answer = std::variant<HttpReply, WholeReply, StreamedReply>;

// For a StreamWriter whose whole() gives the body of an unstreamed reply.
template <typename Writer>
Answer answer_with(std::shared_ptr<RequestGroup> group, Writer writer, bool streams,
                   const char* stream_type = kEventStream) {
  if (streams)
    return StreamedReply{std::move(group), std::make_unique<Writer>(std::move(writer)),
                         stream_type};
  return WholeReply{std::move(group), [writer = std::move(writer)](auto outputs) mutable {
                      return HttpReply{writer.whole(std::move(outputs))};
                    }};
}

enum class Access { needs_key, open };

struct Route {
  std::string method;   // GET serves HEAD too.
  std::string pattern;  // Such as /models/{name}/ready. A last {name...} takes slashes too.

  // For GET it runs on the network thread, and must be quick; otherwise on a
  // worker. What it throws goes through ApiError::from_current_exception(). Its answer must not
  // refer to the request.
  std::function<Answer(const HttpRequest&)> handle;
  Access access = Access::needs_key;
  std::size_t extra_body_bytes = 0;  // Beyond max_body_bytes. The route checks what they are for.
};

// One protocol's routes.
struct Protocol {
  // An unknown path gets the error shape of the protocol whose prefix matches the most of it.
  std::string prefix;
  std::vector<Route> routes;
  std::function<HttpReply(const ApiError&)> error_reply;
};

}  // namespace tokendraw::server
