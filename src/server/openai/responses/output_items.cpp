#include "server/openai/responses/output_items.h"

#include <array>

#include "server/openai/reply_writer.h"

namespace tokendraw::server::openai::responses {
namespace {

using Kind = OutputItems::Kind;

struct Spelling {
  std::string_view type;
  std::string_view id_prefix;
  std::string_view delta_event;
  std::string_view done_event;
  std::string_view text_key;
};

const Spelling& spelling_of(Kind kind) {
  static constexpr std::array<Spelling, 3> kSpellings{{
      {"reasoning", "rs", "response.reasoning_text.delta", "response.reasoning_text.done", "text"},
      {"message", "msg", "response.output_text.delta", "response.output_text.done", "text"},
      {"function_call", "fc", "response.function_call_arguments.delta",
       "response.function_call_arguments.done", "arguments"},
  }};
  return kSpellings.at(static_cast<std::size_t>(kind));
}

}  // namespace

std::string_view to_string(Status status) {
  constexpr std::array kNames{"in_progress", "completed", "incomplete", "failed"};
  return kNames.at(static_cast<std::size_t>(status));
}

bool OutputItems::is_open(Kind kind) const {
  return !items_.empty() && items_.back().kind == kind &&
         items_.back().status == Status::in_progress;
}

bool OutputItems::has_answer() const {
  return !items_.empty() && items_.back().kind != Kind::reasoning;
}

void OutputItems::open(Kind kind, Events& events, std::string members) {
  close(Status::completed, events);
  items_.push_back(
      {kind, fmt::format("{}_{}", spelling_of(kind).id_prefix, fresh_id()), std::move(members)});
  send_item("response.output_item.added", events);
  send_part("response.content_part.added", events);
}

void OutputItems::extend(std::string_view text, Events& events, std::string_view logprobs) {
  if (text.empty()) return;
  Item& item = items_.back();
  item.text += text;
  if (const auto entries = logprobs.substr(1, logprobs.size() - 2); !entries.empty()) {
    if (!item.logprobs.empty()) item.logprobs += ',';
    item.logprobs += entries;
  }
  events.send(spelling_of(item.kind).delta_event, [&](std::string& out) {
    append_place(out);
    append(out, R"(,"delta":{})", json_string(text));
    if (item.kind == Kind::message) append(out, R"(,"logprobs":{})", logprobs);
  });
}

void OutputItems::close(Status status, Events& events) {
  if (items_.empty() || items_.back().status != Status::in_progress) return;
  Item& item = items_.back();
  item.status = status;
  const Spelling& spelling = spelling_of(item.kind);
  events.send(spelling.done_event, [&](std::string& out) {
    append_place(out);
    append(out, R"({},"{}":{})", item.members, spelling.text_key, json_string(item.text));
    if (item.kind == Kind::message) append(out, R"(,"logprobs":[{}])", item.logprobs);
  });
  send_part("response.content_part.done", events);
  send_item("response.output_item.done", events);
}

void OutputItems::append_to(std::string& out) const {
  append_list(out, items_, [&](const Item& item) { item.append_to(out); });
}

void OutputItems::send_item(std::string_view type, Events& events) const {
  events.send(type, [&](std::string& out) {
    append(out, R"(,"output_index":{},"item":)", items_.size() - 1);
    items_.back().append_to(out);
  });
}

void OutputItems::send_part(std::string_view type, Events& events) const {
  if (items_.back().kind == Kind::function_call) return;
  events.send(type, [&](std::string& out) {
    append_place(out);
    out += R"(,"part":)";
    items_.back().append_part(out);
  });
}

void OutputItems::append_place(std::string& out) const {
  append(out, R"(,"item_id":"{}","output_index":{})", items_.back().id, items_.size() - 1);
  if (items_.back().kind != Kind::function_call) out += R"(,"content_index":0)";
}

void OutputItems::Item::append_to(std::string& out) const {
  append(out, R"({{"type":"{}","id":"{}","status":"{}"{})", spelling_of(kind).type, id,
         to_string(status), members);
  if (kind == Kind::function_call) return append(out, R"(,"arguments":{}}})", json_string(text));
  out += kind == Kind::message ? R"(,"role":"assistant")" : R"(,"summary":[])";
  out += R"(,"content":[)";
  if (status != Status::in_progress) append_part(out);  // A later event adds it.
  out += "]}";
}

void OutputItems::Item::append_part(std::string& out) const {
  if (kind == Kind::reasoning) {
    append(out, R"({{"type":"reasoning_text","text":{}}})", json_string(text));
  } else {
    append(out, R"({{"type":"output_text","text":{},"annotations":[],"logprobs":[{}]}})",
           json_string(text), logprobs);
  }
}

}  // namespace tokendraw::server::openai::responses
