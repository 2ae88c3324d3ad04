// A chat in progress. Each method either does all of its work, or throws and changes nothing.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "cli/chat/chat_setup.h"
#include "cli/chat/turns.h"

namespace tokendraw::cli {

class ChatSession {
 public:
  // `started` must outlive this. Throws InvalidRequest if the model cannot chat.
  ChatSession(ChatSetup setup, const EngineSettings& settings, const StartedEngine& started);

  // Prints the answer to a message. While a call is open, the text is that call's result. If the
  // answer fails, the message is kept for retry().
  void send(const std::string& text);

  // Answers the last message again, in place of the last answer.
  void retry();

  // Goes on with the last answer.
  void go_on();

  void undo();
  void clear();
  void save(const std::string& path);
  void load(const std::string& path);

  const ChatSetup& setup() const { return setup_; }
  void change_setup(ChatSetup setup);
  Explanation explanation() const { return explanation_of(setup_); }

  const ToolCall* open_call() const { return turns_.open_call(); }

 private:
  struct Answer;

  Explanation explanation_of(const ChatSetup& setup) const;
  std::vector<ChatMessage> with_system(const Turns& turns, std::size_t first) const;
  void send(ChatMessage message);
  Answer start(Turns& turns, SamplingParams params, bool continues);
  void answer(Turns turns, std::uint64_t attempt = 0, bool continues = false);
  void replace(Turns turns);

  const StartedEngine& started_;
  ImageLimits image_limits_;
  RequestMaker maker_;
  ChatSetup setup_;
  Turns turns_;
  std::optional<ChatMessage> unanswered_;
  std::uint64_t attempt_ = 0;                  // The retries of the last answer.
  std::set<std::filesystem::path> own_files_;  // Saved or loaded here, so save() may replace them.
};

}  // namespace tokendraw::cli
