// The input is three bytes, which choose a format, the rules of the answer and the size of its
// chunks, and then the answer. However that is split, it must be read as the same, well-formed
// series of content and calls.
#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "chat/format/answer_plan.h"
#include "chat/format/named_formats.h"
#include "json/parse.h"
#include "text/utf8.h"

namespace tokendraw::chat {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

std::vector<AnswerFormat> fuzzed_formats() {
  std::vector<AnswerFormat> formats;
  for (const char* name : {"hermes", "llama3_json", "mistral", "qwen3_coder", "glm47", "harmony"}) {
    formats.push_back(named_format(name));
  }
  formats.push_back(
      {.content_open = "<say>",
       .content_close = "</say>",
       .calls = {{"<｜calls｜>\x02:"}, {"<id>\x01\x01\x01"}, "<｜next｜>\x02:", "<｜end｜>"},
       .tags = ArgumentTags{"<a k=", " s>", " j>", "</a>"},
       .leading_space = true});
  formats.push_back(named_format("gemma4"));
  return formats;
}

AnswerRules fuzzed_rules(unsigned bits) {
  AnswerRules rules{
      .tools = {{.name = "any", .parameters = R"({"type": "object"})"},
                {.name = "texts", .parameters = R"({"additionalProperties": {"type": "string"}})"}},
      .mode = (bits & 1) != 0 ? CallMode::required : CallMode::automatic,
      .parallel = (bits & 4) == 0,
      .continued = (bits & 8) != 0};
  if ((bits & 2) != 0) rules.content = GuidedDecoding{};
  return rules;
}

struct Reading {
  std::vector<AnswerDelta> deltas;  // Neighbours of one kind are joined.
  bool ends_with_calls = false;

  bool operator==(const Reading&) const = default;
};

Reading read_in_chunks(AnswerParser parser, std::string_view text, std::size_t size) {
  Reading reading;
  bool is_whole = true;
  const auto add = [&](const std::vector<AnswerDelta>& deltas) {
    for (const AnswerDelta& delta : deltas) {
      require(!is_whole || is_utf8(delta.text));
      if (reading.deltas.empty() || reading.deltas.back().kind != delta.kind) {
        reading.deltas.push_back(delta);
      } else {
        reading.deltas.back().text += delta.text;
      }
    }
  };
  for (std::size_t start = 0; start < text.size(); start += size) {
    is_whole = is_whole && is_utf8(text.substr(start, size));
    add(parser.push(text.substr(start, size)));
  }
  add(parser.finish());
  reading.ends_with_calls = parser.ends_with_calls();
  return reading;
}

void check_order(const Reading& reading, bool writes_texts) {
  std::size_t calls = 0;
  std::string name, json;  // Of the call that is open.
  for (const auto& [kind, index, text] : reading.deltas) {
    using enum AnswerDelta::Kind;
    if (kind == content) continue;
    if (kind == call) ++calls;
    require(name.empty() == (kind == call) && index == calls - 1);
    if (kind == call) {
      require(text == "any" || text == "texts");
      name = text;
    } else if (kind == call_end) {
      require(!writes_texts || name != "texts" || Json::accept(json));
      name = json = "";
    } else {
      json += text;
    }
  }
  require(!reading.ends_with_calls || (calls > 0 && name.empty()));
}

void check_answer(std::string_view input) {
  static const std::vector<AnswerFormat> formats = fuzzed_formats();
  if (input.size() < 3) return;
  const auto choice = [&](std::size_t i) { return static_cast<unsigned>(input[i]) & 15; };
  const AnswerFormat& format = formats[choice(0) % formats.size()];
  static std::map<std::pair<const AnswerFormat*, unsigned>, AnswerParser> parsers;
  const auto [entry, is_new] = parsers.try_emplace({&format, choice(1)});
  if (is_new) entry->second = plan_answer(format, fuzzed_rules(choice(1))).parser;
  const AnswerParser& parser = entry->second;
  const std::string_view text = input.substr(3);
  const Reading whole = read_in_chunks(parser, text, input.size());
  require(whole == read_in_chunks(parser, text, choice(2) + 1));
  // There the parser writes all of the JSON, so it needs no guide to be valid.
  check_order(whole, format.tags && !format.tags->marks_types() && is_utf8(text));
}

}  // namespace
}  // namespace tokendraw::chat

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  tokendraw::chat::check_answer({reinterpret_cast<const char*>(data), size});
  return 0;
}
