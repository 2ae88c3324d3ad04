#include "cli/batch/json_results.h"

#include <spdlog/fmt/fmt.h>

#include "server/openai/reply_writer.h"

namespace tokendraw::cli {
namespace {

// As at OpenAI, a request that is refused has a response with that status, and no `error`.
std::string batch_result(const Record& record, const Result& result) {
  const Json& custom_id = member(record.fields, "custom_id");
  const std::string opening = fmt::format(R"({{"id":"batch_req_{}","custom_id":{})",
                                          server::openai::fresh_id(), dump_json(custom_id));
  if (record.fault) {
    const Json error{
        {"code", "invalid_json_line"}, {"message", result.failure->message}, {"line", record.line}};
    return opening + R"(,"response":null,"error":)" + dump_json(error) + "}\n";
  }
  return fmt::format(
      R"({},"response":{{"status_code":{},"request_id":"req_{}","body":{}}},"error":null}})"
      "\n",
      opening, result.reply->status, server::openai::fresh_id(), result.reply->body);
}

Json id_of(const Record& record) {
  for (const auto& [key, value] : members_of(record.fields, "line")) {
    if (key == "id" || (record.kind == Record::Kind::row && folded(key) == "id")) return value;
  }
  return nullptr;
}

}  // namespace

std::string json_result(const Record& record, Result result) {
  if (record.kind == Record::Kind::batch) return batch_result(record, result);
  Json::object_t line;
  line.reserve(3 + result.answer.size() + 1);  // Growing would copy the logits.
  line.emplace_back("line", record.line);
  if (Json id = id_of(record); !id.is_null()) line.emplace_back("id", std::move(id));
  if (Json columns = carried_columns(record); !columns.empty()) {
    line.emplace_back("columns", std::move(columns));
  }
  if (const auto& failure = result.failure) {
    const Json field = failure->field.empty() ? Json() : Json(failure->field);
    line.emplace_back("error", Json{{"field", field}, {"message", failure->message}});
  }
  for (auto& [key, value] : result.answer.get_ref<Json::object_t&>()) {
    line.emplace_back(key, std::move(value));
  }
  std::string text = dump_json(std::move(line));
  if (result.reply && !result.failure) {
    text.insert(text.size() - 1, R"(,"response":)" + result.reply->body);
  }
  return text + '\n';
}

}  // namespace tokendraw::cli
