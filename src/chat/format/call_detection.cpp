#include "chat/format/call_detection.h"

#include <cctype>
#include <nlohmann/json.hpp>

#include "chat/format/answer_plan.h"
#include "json/parse.h"
#include "tokendraw/error.h"

namespace tokendraw::chat {
namespace {

constexpr const char* kTwoArguments = R"({"first_key": "ProbeValue", "second_key": 7654321})";

[[noreturn]] void refuse_calls(const std::string& why) { throw InvalidRequest("tools", why); }

[[noreturn]] void refuse_arguments() {
  refuse_calls("writes a call's arguments neither as JSON nor each between tags");
}

// Returns the text before `word`, and leaves that after it.
std::string take_until(std::string_view& text, std::string_view word) {
  const std::size_t place = text.find(word);
  if (place == text.npos) refuse_calls("does not write a call's name and then its arguments");
  const std::string_view before = text.substr(0, place);
  text.remove_prefix(place + word.size());
  return std::string(before);
}

// The longest end that both have, from the start of a marker on.
std::string_view shared_markers(std::string_view left, std::string_view right) {
  while (!left.empty() && !((left[0] == '<' || left[0] == '[') && right.ends_with(left))) {
    left.remove_prefix(1);
  }
  return left;
}

bool overlaps_itself(std::string_view text) {
  for (std::size_t size = 1; size < text.size(); ++size) {
    if (text.ends_with(text.substr(0, size))) return true;
  }
  return false;
}

// A digit on its own counts the calls.
std::string with_holes(std::string text) {
  for (const std::string& id : kProbeIds) {
    for (std::size_t place = 0; (place = text.find(id, place)) != text.npos;) {
      text.replace(place, id.size(), id.size(), kIdHole);
    }
  }
  const auto is_in_word = [&](std::size_t i) {
    return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])) != 0;
  };
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] >= '0' && text[i] <= '2' && !is_in_word(i - 1) && !is_in_word(i + 1)) {
      text[i] = kIndexHole;
    }
  }
  return text;
}

// The first marker of `open`, or else the words before its JSON. Bare JSON is too common in
// content.
std::string trigger_of(std::string_view open) {
  constexpr std::size_t kShortest = 4;
  open = open.substr(0, open.find_first_of(kHoles));
  const bool is_bracketed = open.size() > 1 && open[0] == '[' && open[1] >= 'A' && open[1] <= 'Z';
  const std::size_t end = open.find(is_bracketed ? ']' : '>');
  const std::string_view trigger = (is_bracketed || open.starts_with('<')) && end != open.npos
                                       ? open.substr(0, end + 1)
                                       : trim_end(open.substr(0, open.find_first_of("[{")));
  return trigger.size() < kShortest || overlaps_itself(trigger) ? "" : std::string(trigger);
}

class CallDetector {
 public:
  CallDetector(const TemplateProbe& probe, AnswerFormat& format) : probe_(probe), format_(format) {}

  void detect() {
    const std::string one = answer({kTwoArguments});
    find_content(one);
    const std::string whole = without_turn_end(one);
    std::string_view text = whole;
    const std::string open = take_until(text, probe_tools()[0].name);
    format_.leading_space = trim_start(open) != open;
    format_.calls.opens = {with_holes(std::string(trim_start(open)))};
    if (format_.calls.opens[0].empty()) refuse_calls("writes nothing before a call's name");
    if (format_.content_open.empty()) format_.trigger = trigger_of(format_.calls.opens[0]);

    const std::string before_key = take_until(text, "first_key");
    const std::size_t brace = before_key.rfind('{');
    if (brace != before_key.npos && trim(before_key.substr(brace + 1)) == "\"") {
      format_.calls.after_names = {with_holes(before_key.substr(0, brace))};
      take_until(text, "}");
    } else if (before_key.ends_with('{') && text.starts_with(':')) {
      format_.calls.after_names = {with_holes(before_key.substr(0, brace))};
      format_.quote = take_until(text, "ProbeValue").substr(1);
      if (!format_.quote.starts_with('<') || overlaps_itself(format_.quote)) refuse_arguments();
      take_until(text, "}");
    } else {
      find_tags(before_key, text);
    }
    format_.calls.close = with_holes(std::string(text));
    find_next(text);
    find_spelling();
    verify({kTwoArguments});
    verify({"{}"});
    const std::string hard = R"({"text": "a \"b\"\n\\ é", "flag": false, "items": ["c", "d"]})";
    verify(format_.calls.next.empty() ? std::vector{hard} : std::vector<std::string>{hard, "{}"});
  }

 private:
  std::string answer(const std::vector<std::string>& arguments) const {
    return probe_.answer(probe_calls(arguments), format_.reasoning).value_or("");
  }

  // What ends both a turn of content and a turn of calls is not the model's to write.
  void find_content(std::string_view calls) {
    const std::string whole =
        probe_.answer({"assistant", std::string(kProbeText)}, format_.reasoning).value_or("");
    if (whole.find(kProbeText) == whole.npos) return;
    std::string_view text = whole;
    format_.content_open = trim_start(take_until(text, kProbeText));
    text = trim_end(text);
    turn_end_ = shared_markers(text, trim_end(calls));
    text.remove_suffix(turn_end_.size());
    if (!format_.content_open.empty()) format_.content_close = trim_end(text);
  }

  std::string without_turn_end(std::string_view text) const {
    text = trim_end(text);
    if (text.ends_with(turn_end_)) text.remove_suffix(turn_end_.size());
    return std::string(trim_end(text));
  }

  // `text` follows the first key, and is left at what follows the last argument.
  void find_tags(const std::string& after_name, std::string_view& text) {
    ArgumentTags tags;
    tags.before_string = take_until(text, "ProbeValue");
    const std::string between = take_until(text, "second_key");
    tags.before_json = take_until(text, "7654321");
    tags.before_key = shared_markers(after_name, between);
    tags.after_value = between.substr(0, between.size() - tags.before_key.size());
    if (tags.before_key.empty() || tags.before_string.empty() ||
        !tags.before_json.starts_with(tags.before_string[0]) || trim(tags.after_value).empty() ||
        overlaps_itself(trim(tags.after_value)) || !text.starts_with(tags.after_value) ||
        (tags.after_value + tags.before_key).starts_with(text)) {
      refuse_arguments();
    }
    text.remove_prefix(tags.after_value.size());
    format_.calls.after_names = {
        with_holes(after_name.substr(0, after_name.size() - tags.before_key.size()))};
    format_.tags = std::move(tags);
  }

  void find_next(std::string_view close) {
    const std::string two = answer({kTwoArguments, kTwoArguments});
    if (two.find(probe_tools()[0].name) == two.npos ||
        two.find(probe_tools()[1].name) == two.npos) {
      return;
    }
    std::string_view text = two;
    take_until(text, "7654321");
    take_until(text, format_.tags ? format_.tags->after_value : "}");
    format_.calls.next = with_holes(take_until(text, probe_tools()[1].name));
    if (close.starts_with(format_.calls.next)) format_.calls.next.clear();
  }

  void find_spelling() {
    const std::string text = answer({R"({"items": ["ProbeA", "ProbeB"], "flag": true})"});
    const auto has = [&](std::string_view part) { return text.find(part) != text.npos; };
    if (has(R"(["ProbeA", "ProbeB"])")) format_.spacing = Spacing::spaced;
    if (has(R"(["ProbeA","ProbeB"])") || !format_.quote.empty()) format_.spacing = Spacing::compact;
    format_.sorts_keys = text.find("flag") < text.find("ProbeA");
    if (format_.tags) format_.tags->python_words = has(format_.tags->before_json + "True");
  }

  // Templates may sort keys, so their order does not count.
  void verify(const std::vector<std::string>& arguments) const {
    AnswerParser parser = plan_answer(format_, {.tools = probe_tools()}).parser;
    std::vector<std::string> read;
    bool agrees = true;
    for (const AnswerDelta& delta : parser.push(without_turn_end(answer(arguments)))) {
      if (delta.kind == AnswerDelta::Kind::call) {
        agrees =
            agrees && delta.call < arguments.size() && delta.text == probe_tools()[delta.call].name;
        read.emplace_back();
      }
      if (delta.kind == AnswerDelta::Kind::arguments) read.back() += delta.text;
      agrees = agrees && delta.kind != AnswerDelta::Kind::content;
    }
    const auto is_same = [](const std::string& left, const std::string& right) {
      const Json value = Json::parse(left, nullptr, false);
      const Json given = parse_json(right);
      const auto is_there = [&](const auto& item) {
        return value.contains(item.key()) && value[item.key()] == item.value();
      };
      const auto items = given.items();
      return value.is_object() && value.size() == given.size() &&
             std::all_of(items.begin(), items.end(), is_there);
    };
    if (!agrees || !parser.finish().empty() || !parser.ends_with_calls() ||
        !std::ranges::equal(read, arguments, is_same)) {
      refuse_calls("writes calls that cannot be read back as they were given");
    }
  }

  const TemplateProbe& probe_;
  AnswerFormat& format_;
  std::string turn_end_;
};

}  // namespace

bool renders_calls(const TemplateProbe& probe) {
  const std::string text = probe.history(probe_calls({kTwoArguments})).value_or("");
  return text.find("ProbeValue") != text.npos;
}

void detect_calls(const TemplateProbe& probe, AnswerFormat& format) {
  try {
    CallDetector(probe, format).detect();
  } catch (const InvalidRequest& error) {
    format.problem = "the chat template " + error.problem() +
                     "; the option tool_call_format can name a format, such as \"plain\"";
  }
}

}  // namespace tokendraw::chat
