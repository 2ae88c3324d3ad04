// Finds formats and parses answers, for scripts/tool-conformance and the Python tests. Each line of
// the standard input is {"template", "eos", "name"}, which set the format, with
//   "tools", "mode", "parallel", "content", "continued": the rules of an answer,
//   "texts": answers to parse, and
//   "prompt": a prompt to give the markers of reasoning for.
// It replies {"error"}, or {"guide", "answers", "reasoning"} and what the template does for tools.
#include <iostream>
#include <nlohmann/json.hpp>

#include "chat/format/answer_plan.h"
#include "chat/format/detection.h"
#include "support/piece_tokenizer.h"
#include "tokendraw/error.h"

namespace tokendraw::chat {
namespace {

AnswerFormat format_in(const Json& request) {
  const std::vector<std::string> ends = request.at("eos");
  std::vector<std::string> special = ends;
  special.emplace_back("<s>");
  test::PieceOptions options;
  for (TokenId id = 0; id < std::ssize(ends); ++id) options.eos_ids.push_back(256 + id);
  options.bos_id = options.eos_ids.back() + 1;
  const test::PieceTokenizer tokenizer(test::byte_pieces(special), options);
  const std::string source = request.at("template");
  return detect_format({source, tokenizer}, source, tokenizer, request.value("name", "auto"));
}

AnswerRules rules_in(const Json& request) {
  const std::string mode = request.value("mode", "auto");
  AnswerRules rules{.mode = mode == "auto"   ? CallMode::automatic
                            : mode == "none" ? CallMode::none
                                             : CallMode::required,
                    .parallel = request.value("parallel", true),
                    .continued = request.value("continued", false)};
  for (const Json& tool : request.value("tools", Json::array())) {
    rules.tools.push_back({.name = tool.at("name"),
                           .parameters = tool.value("parameters", Json::object()).dump(),
                           .strict = tool.value("strict", false)});
  }
  if (request.contains("content")) {
    rules.content = {.kind = GuidedDecoding::Kind::json, .guide = request["content"].dump()};
  }
  return rules;
}

Json parsed(AnswerParser parser, const std::vector<std::string_view>& parts) {
  Json answer{{"content", ""}, {"calls", Json::array()}};
  const auto add = [&](const std::vector<AnswerDelta>& deltas) {
    for (const auto& [kind, index, text] : deltas) {
      using enum AnswerDelta::Kind;
      if (kind == content) answer["content"].get_ref<std::string&>() += text;
      if (kind == call) {
        answer["calls"].push_back({{"name", text}, {"arguments", ""}, {"complete", false}});
      }
      if (kind == arguments) answer["calls"].at(index)["arguments"].get_ref<std::string&>() += text;
      if (kind == call_end) answer["calls"].at(index)["complete"] = true;
    }
  };
  for (const std::string_view part : parts) add(parser.push(part));
  add(parser.finish());
  answer["ends_with_calls"] = parser.ends_with_calls();
  return answer;
}

// `splits_agree` is for a byte at a time and, if `in_two`, for two parts split at each byte.
Json parsed_every_way(const AnswerParser& parser, std::string_view text, bool in_two) {
  Json whole = parsed(parser, {text});
  std::vector<std::string_view> bytes;
  bool agree = true;
  for (std::size_t i = 0; i < text.size(); ++i) {
    bytes.push_back(text.substr(i, 1));
    if (in_two) agree = agree && parsed(parser, {text.substr(0, i), text.substr(i)}) == whole;
  }
  agree = agree && parsed(parser, bytes) == whole;
  whole["splits_agree"] = agree;
  return whole;
}

Json reply_to(const Json& request) {
  const AnswerFormat format = format_in(request);
  const AnswerPlan plan = plan_answer(format, rules_in(request));
  const ReasoningMarkers markers = format.reasoning.markers_after(
      request.value("prompt", ""), request.value("continued_text", ""));
  Json reply{{"guide", plan.guide ? Json(plan.guide->guide) : Json()},
             {"answers", Json::array()},
             {"reasoning", {markers.open, markers.close, markers.is_open}},
             {"lists_tools", format.lists_tools},
             {"writes_calls", format.writes_calls}};
  for (const std::string text : request.value("texts", Json::array())) {
    reply["answers"].push_back(parsed_every_way(plan.parser, text, request.value("in_two", false)));
  }
  return reply;
}

}  // namespace
}  // namespace tokendraw::chat

int main() {
  using tokendraw::Json;
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = tokendraw::chat::reply_to(Json::parse(line));
    } catch (const tokendraw::InvalidRequest& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply << '\n' << std::flush;
  }
}
