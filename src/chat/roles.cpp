#include "chat/roles.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "json/values.h"
#include "tokendraw/error.h"

namespace tokendraw::chat {
namespace {

// Digits survive whatever filter a template applies. A message's number follows.
constexpr std::string_view kTracer = "86029174435";

// Of the messages at `places`, those that do not reach the prompt.
std::set<std::size_t> dropped(const ChatTemplate& chat_template, std::vector<ChatMessage> messages,
                              std::set<std::size_t> places, const ChatOptions& options) {
  for (const std::size_t place : places) {
    messages[place].content =
        messages[place].text() + std::string(kTracer) + std::to_string(place) + '.';
  }
  const std::string text = chat_template.render(messages, options);
  for (std::size_t at = 0; (at = text.find(kTracer, at)) != std::string::npos;) {
    at += kTracer.size();
    std::size_t place = SIZE_MAX;
    std::from_chars(text.data() + at, text.data() + text.size(), place);
    places.erase(place);
  }
  return places;
}

}  // namespace

bool knows_developer(const ChatTemplate& chat_template, std::string_view source) {
  const auto has = [&](std::string_view word) { return source.find(word) != source.npos; };
  if (!has("'developer'") && !has("\"developer\"")) return false;
  try {
    return dropped(chat_template, {{"developer"}, {"user"}}, {0}, {}).empty() &&
           dropped(chat_template, {{"system"}, {"developer"}, {"user"}}, {0, 1}, {}).empty();
  } catch (const InvalidRequest&) {
    return false;
  }
}

std::vector<ChatMessage> developer_as_system(std::vector<ChatMessage> messages) {
  std::vector<ChatMessage> result;
  bool follows_developer = false;
  for (ChatMessage& message : messages) {
    const bool is_developer = message.role == "developer";
    if (is_developer) message.role = "system";
    const bool joins = (is_developer || follows_developer) && message.role == "system" &&
                       !result.empty() && result.back().role == "system";
    if (joins) {
      std::get<std::string>(result.back().content) += "\n\n" + message.text();
    } else {
      if (message.role == "system") message.content = message.text();
      result.push_back(std::move(message));
    }
    follows_developer = is_developer || joins;
  }
  return result;
}

void refuse_dropped_roles(const ChatTemplate& chat_template,
                          const std::vector<ChatMessage>& messages, const ChatOptions& options,
                          bool takes_system) {
  std::set<std::size_t> places;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const std::string& role = messages[i].role;
    const bool is_known = role == "user" || role == "assistant" || role == "tool" ||
                          (role == "system" && i == 0 && takes_system);
    if (!is_known && !messages[i].text().empty()) places.insert(i);
  }
  if (!places.empty()) places = dropped(chat_template, messages, std::move(places), options);
  if (places.empty()) return;

  // A template that would drop the user's message there too goes by the place, not by the role.
  const std::size_t first = *places.begin();
  std::vector<ChatMessage> as_user = messages;
  for (const std::size_t place : places) as_user[place].role = "user";
  try {
    if (dropped(chat_template, std::move(as_user), places, options) == places) return;
  } catch (const InvalidRequest&) {  // NOLINT(bugprone-empty-catch): the role matters, then.
  }
  throw InvalidRequest("messages", "the chat template would leave out a message with the role " +
                                       describe_json(messages[first].role) +
                                       (messages[first].role == "system" && takes_system
                                            ? " that is not the first message"
                                            : ""));
}

}  // namespace tokendraw::chat
