#include "cli/chat/session.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <utility>

#include "cli/chat/chat_printer.h"
#include "cli/console.h"
#include "cli/one_answer.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {
namespace {

// Without its images, whose tokens only the engine can count.
std::size_t prompt_tokens(const Request& request) {
  using Ids = std::vector<TokenId>;
  std::size_t count = 0;
  if (const Ids* ids = std::get_if<Ids>(&request.prompt)) count = ids->size();
  if (const auto* media = std::get_if<MediaPrompt>(&request.prompt)) {
    for (const auto& part : media->parts) {
      if (const Ids* ids = std::get_if<Ids>(&part)) count += ids->size();
    }
  }
  return std::min<std::size_t>(count, request.params.truncate_prompt_tokens.value_or(INT64_MAX));
}

// The same for every way of naming a file, whether or not it exists yet.
std::filesystem::path real_path(const std::string& path) {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
}

void print_summary(const Output& output, const ChatReply& reply) {
  for (const std::string& warning : output.warnings) note("warning: " + warning);
  const auto reason = reply.finish_reason.value_or(ChatFinishReason::cancelled);
  const char* ending = reason == ChatFinishReason::length      ? "cut off; "
                       : reason == ChatFinishReason::cancelled ? "stopped; "
                                                               : "";
  print_aside(fmt::format("({}{}; prompt of {}, {} cached)\n", ending, summary_of(output),
                          output.usage.prompt_tokens, output.usage.cached_prompt_tokens),
              kDim);
}

}  // namespace

struct ChatSession::Answer {
  ChatPrinter printer;
  ReplyReader reader;
  Generation generation;
};

ChatSession::ChatSession(ChatSetup setup, const EngineSettings& settings,
                         const StartedEngine& started)
    : started_(started),
      image_limits_(settings.engine.images),
      maker_({.chat = true}, settings.chat, started) {
  change_setup(std::move(setup));
}

void ChatSession::change_setup(ChatSetup setup) {
  setup.finish(image_limits_);
  explanation_of(setup);  // It checks the values.
  if (setup.prompts.params != setup_.prompts.params) {
    note_flags_without_effect(setup.params(), started_);
  }
  if (setup.probs && !setup_.probs) ChatPrinter::print_legend();
  setup_ = std::move(setup);
}

Explanation ChatSession::explanation_of(const ChatSetup& setup) const {
  return explain(param_sources(setup.params(), started_.generation_config),
                 started_.engine->limits().vocab_size);
}

void ChatSession::send(const std::string& text) {
  if (const ToolCall* call = open_call()) {
    send({.role = "tool", .content = text, .name = call->name, .tool_call_id = call->id});
  } else {
    send(user_message(text, std::exchange(setup_.prompts.images, {})));
  }
}

void ChatSession::send(ChatMessage message) {
  Turns next = turns_;
  next.messages.push_back(message);
  unanswered_ = std::move(message);
  next.open_call() != nullptr ? replace(std::move(next)) : answer(std::move(next));
}

void ChatSession::retry() {
  if (unanswered_) return send(*unanswered_);
  Turns next = turns_;
  next.drop_answer();
  if (next.messages.empty()) throw InvalidRequest("/retry", "there is no message to answer");
  const Strategy strategy = explanation().strategy;
  answer(std::move(next), attempt_ + 1);
  if (strategy == Strategy::greedy || strategy == Strategy::beam_search) {
    print_aside("Answers vary only with sampling; try /set temperature 0.8\n", kDim);
  }
}

void ChatSession::go_on() {
  Turns next = turns_;
  const bool has_answer = !next.messages.empty() && next.messages.back().role == "assistant";
  std::string text = has_answer && open_call() == nullptr ? next.messages.back().text() : "";
  // Templates trim a message, and the model then writes its last blanks again.
  text.erase(text.find_last_not_of(" \t\n") + 1);
  if (text.empty()) throw InvalidRequest("/continue", "there is no answer to go on with");
  if (setup_.prompts.params.guided_decoding) {
    throw InvalidRequest("/continue", "a guided answer has to start again; use /retry");
  }
  next.messages.back().content = std::move(text);
  answer(std::move(next), attempt_, /*continues=*/true);
}

void ChatSession::undo() {
  if (std::exchange(unanswered_, std::nullopt)) return;
  if (!turns_.drop_turn()) throw InvalidRequest("/undo", "there is no message to take back");
}

void ChatSession::clear() { replace({}); }

void ChatSession::save(const std::string& path) {
  const std::filesystem::path file = real_path(path);
  const std::vector<ChatMessage> messages = with_system(turns_, 0);
  if (messages.empty()) throw InvalidRequest("/save", "there are no messages yet");
  const std::size_t images = save_messages(messages, file, own_files_.contains(file));
  own_files_.insert(file);
  print_aside(fmt::format("Saved {} messages{}.\n", messages.size(),
                          images > 0 ? ", without their images" : ""),
              kDim);
}

void ChatSession::load(const std::string& path) {
  std::vector<ChatMessage> messages = load_messages(path);
  print_aside(fmt::format("Loaded {} messages.\n", messages.size()), kDim);
  own_files_.insert(real_path(path));
  if (messages.front().role == "system" || messages.front().role == "developer") {
    setup_.prompts.system = messages.front().text();
    messages.erase(messages.begin());
  }
  replace({std::move(messages)});
}

std::vector<ChatMessage> ChatSession::with_system(const Turns& turns, std::size_t first) const {
  std::vector<ChatMessage> messages;
  if (setup_.prompts.system) messages.push_back({"system", *setup_.prompts.system});
  messages.insert(messages.end(), turns.messages.begin() + first, turns.messages.end());
  return messages;
}

// Narrows the view until the answer has room. It halves each time, since every move of the view
// costs a prefill of all that is left.
ChatSession::Answer ChatSession::start(Turns& turns, SamplingParams params, bool continues) {
  const ModelLimits& limits = started_.engine->limits();
  const std::size_t context = std::min(limits.max_seq_len, limits.cache_tokens);
  const auto room = std::min<std::size_t>(context / 4, params.max_tokens.value_or(INT64_MAX));
  ChatOptions options = setup_.prompts.chat_options;
  options.continue_final_message = continues;
  options.add_generation_prompt = !continues;
  while (true) {
    MadeRequest made = maker_.make({.content = with_system(turns, turns.first_in_view),
                                    .params = params,
                                    .chat_options = options});
    if (prompt_tokens(made.request) + room > context && turns.narrow_view()) continue;
    try {
      ChatPrinter printer(made.request);
      return {std::move(printer), std::move(*made.reader),
              started_.engine->submit(std::move(made.request))};
    } catch (const ContextLengthExceeded& error) {
      if (error.field() == "max_tokens" && params.max_tokens) {
        params.max_tokens.reset();  // The end of the context comes sooner.
      } else if (!turns.narrow_view()) {
        throw;
      }
    }
  }
}

void ChatSession::answer(Turns turns, std::uint64_t attempt, bool continues) {
  SamplingParams params = setup_.params();
  if (params.seed) *params.seed += attempt;  // So that a retry differs, and can be repeated.
  Answer running = start(turns, std::move(params), continues);
  if (turns.first_in_view > turns_.first_in_view) {
    print_aside(fmt::format("The context is full, so the model no longer sees the first {} "
                            "messages. /save keeps them all.\n",
                            turns.first_in_view),
                kDim);
  }
  ChatReply reply;
  const Output output = follow(running.generation, [&](const SequenceOutput& chunk) {
    ChatReply delta = running.reader.read(chunk);
    running.printer.add_tokens(chunk);
    running.printer.print_delta(delta);
    reply.append(std::move(delta));
  });
  const bool has_calls = reply.finish_reason == ChatFinishReason::tool_calls;
  if (!output.failure || !output.outputs.empty()) running.printer.finish(has_calls);
  if (output.failure) throw std::runtime_error(output.failure->message);
  print_summary(output, reply);

  if (!has_calls) reply.tool_calls.clear();  // One that was cut off is not JSON.
  ChatMessage message = reply.message();
  if (continues) {
    message.content = turns.messages.back().text() + reply.content;
    message.reasoning_content.insert(0, turns.messages.back().reasoning_content);
    turns.messages.pop_back();
  }
  turns.messages.push_back(std::move(message));
  replace(std::move(turns));
  attempt_ = attempt;
}

void ChatSession::replace(Turns turns) {
  turns_ = std::move(turns);
  unanswered_.reset();
  attempt_ = 0;
}

}  // namespace tokendraw::cli
