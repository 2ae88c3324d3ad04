// Writes the reply to a chat or a completion, whole or as server-sent events. Both forms use the
// same code for a choice.
#pragma once

#include "server/http/protocol.h"
#include "server/openai/call.h"
#include "server/openai/logprobs.h"

namespace tokendraw::server::openai {

// 32 random hexadecimal digits.
std::string fresh_id();

// {"error": {message, type, param, code}}
HttpReply error_reply(const ApiError& error);

class ReplyWriter : public StreamWriter {
 public:
  // `params` are the call's merged values. `echoes` has a text to put before each request's
  // choices, or nothing to have a completion's prompt decoded from its ids. `reader` is a chat's.
  ReplyWriter(ReplyOptions options, const SamplingParams& params,
              std::vector<std::optional<std::string>> echoes, ReplyReader reader,
              const Engine& engine);

  std::string whole(std::vector<Output> outputs);

  void write(RequestGroup::Chunk chunk, std::string& out) override;
  void finish(std::string& out) override;
  void fail(const ApiError& error, std::string& out) override;

 private:
  struct Choice {
    TextOffsets offsets;
    bool started = false;
  };

  // What is known so far of one request.
  struct Prompt {
    std::optional<std::string> echo;
    Output data;  // The prompt's ids and scores, the seed and the usage.
    std::vector<Choice> choices;
    bool announced = false;  // A chat's stream has sent the role.
  };

  Prompt& take_prompt_data(std::size_t request, Output& output);
  void open_reply(std::string& out, const Prompt& prompt) const;
  void open_event(std::string& out, const Prompt& prompt) const;
  void close_event(std::string& out);
  void append_choice(std::string& out, std::size_t request, SequenceOutput& sequence);
  void append_message(std::string& out, const ChatReply& reply) const;
  void append_logprobs(std::string& out, const Prompt& prompt, Choice& choice,
                       SequenceOutput& sequence) const;
  void append_prompt_extras(std::string& out, const Prompt& prompt) const;
  void append_asked_ids(std::string& out, const Prompt& prompt) const;
  void append_beam_steps(std::string& out, const Output& output) const;
  void append_warnings(std::string& out);
  void append_usage(std::string& out) const;
  bool is_chat() const { return options_.endpoint == Endpoint::chat; }

  ReplyOptions options_;
  ReplyReader reader_;
  const Tokenizer& tokenizer_;
  std::size_t vocab_size_;
  std::size_t n_;
  bool has_logprobs_;
  bool skip_special_tokens_;
  bool has_warned_ = false;
  std::string opening_;  // The fields that every chunk repeats.
  std::vector<Prompt> prompts_;
};

}  // namespace tokendraw::server::openai
