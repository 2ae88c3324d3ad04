#include "chat/reply_json.h"

#include <nlohmann/json.hpp>

namespace tokendraw {

Json tool_calls_json(const std::vector<ToolCallDelta>& calls, bool is_stream) {
  Json list = Json::array();
  for (const ToolCallDelta& call : calls) {
    Json& entry = list.emplace_back();
    if (is_stream) entry["index"] = call.index;
    if (!call.id.empty()) {
      entry["id"] = call.id;
      entry["type"] = "function";
      entry["function"]["name"] = call.name;
    }
    entry["function"]["arguments"] = call.arguments;
  }
  return list;
}

void add_replies(Json& result, const Output& output, ReplyReader& reader) {
  for (std::size_t i = 0; i < output.outputs.size(); ++i) {
    const ChatReply reply = reader.read(output.outputs[i]);
    Json& entry = result["outputs"][i];
    entry["text"] = reply.content;
    if (reply.finish_reason) entry["finish_reason"] = to_string(*reply.finish_reason);
    if (!reply.reasoning_content.empty()) entry["reasoning_content"] = reply.reasoning_content;
    if (!reply.tool_calls.empty()) entry["tool_calls"] = tool_calls_json(reply.tool_calls, false);
  }
}

}  // namespace tokendraw
